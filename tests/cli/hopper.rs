//! Hopper's asynchronous kernels in emulation: their waits, and the ladder of ways to build them.

use tilemark::record::{Row, Status, WarningKind};

use crate::drivers::on_driver;
use crate::emulated_cards::only_row;
use crate::{BRISK, Folder};

/// The smallest product that takes `wgmma` by default, with more k-steps than its ring has stages.
const PRODUCT: &str = "matmul --m 768 --n 768 --k 512 --dtype bf16 --no-tune --no-rotate";
/// Patterns for the ring's barrier, and for its wait for copies.
const BARRIER: &str = r"(?<=\(globals\);)\s+barrier\(\w+\);";
const COPIES: &str = r#"asm volatile\("cp.async.wait_group.*\)"#;

/// The rows and the status of a run that may fail.
fn attempt(variable: (&str, &str), line: &str) -> (Vec<Row>, i32) {
    let folder = Folder::new();
    let mut command = on_driver(&folder, "as-h100", &format!("bench {line} --device gpu {BRISK}"));
    let status = command.env(variable.0, variable.1).output().unwrap().status;
    (folder.saved().results, status.code().unwrap())
}

fn assert_each_is_needed(kernel: &str, statements: &[&str]) {
    let line = format!("matmul --m 65 --n 64 --k 575 --dtype bf16 --kernel {kernel}");
    only_row("as-h100", &[], &line);
    for statement in statements {
        let (rows, status) = attempt(("EMULATOR_OMITS", statement), &line);
        let reason = rows[0].reason.as_deref().unwrap_or_default();
        assert!(status == 1 && reason.starts_with("wrong result"), "without {statement}: {reason}");
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn the_ring_is_wrong_without_its_barrier_or_its_wait_for_copies_or_for_products() {
    let products = r#"(?<=pending == 1\)) asm volatile\("wgmma.wait_group.*\)"#;
    assert_each_is_needed(
        "matrix16-64x128x64-16x128-w32-ring4-wgmma",
        &[BARRIER, COPIES, products],
    );
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn slow_the_other_waits_and_fences_are_needed_too() {
    let statements = ["fence.proxy.async", "wgmma.fence", r#"wgmma.wait_group.{16}" : ".f""#];
    let statements = statements.map(|start| format!(r#"asm volatile\("{start}.*\)"#));
    let statements = statements.each_ref().map(String::as_str);
    assert_each_is_needed("matrix16-64x128x64-16x128-w32-ring4-wgmma", &statements);
    assert_each_is_needed("matrix16-64x64x32-32x32-w32-ring4", &[BARRIER, COPIES]);
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn each_refused_rung_gives_way_to_the_next_and_the_row_names_it() {
    for (faults, suffix) in [
        ("", "-wgmma"),
        ("option", "-wgmma-patched"),
        ("memory", "-wgmma-48k"),
        ("launch", "-wgmma-48k"),
        ("option,launch", "-wgmma-48k-patched"),
    ] {
        let (row, notes) = only_row("as-h100", &[("EMULATOR_FAULTS", faults)], PRODUCT);
        assert!(row.kernel.as_ref().unwrap().ends_with(suffix), "{faults}: {row:?} {notes}");
        assert!(
            row.instruction.as_deref() == Some("wgmma")
                && !row.has_warning(WarningKind::Understated)
        );
    }
    for variable in [("EMULATOR_FAULTS", "option,binary"), ("EMULATOR_REFUSES", "wgmma")] {
        let (row, notes) = only_row("as-h100", &[variable], PRODUCT);
        assert_eq!(row.instruction.as_deref(), Some("mma.sync"), "{variable:?}: {notes}");
        let warning = row.warnings.iter().find(|own| own.kind.name() == "understated").unwrap();
        assert!(warning.text.contains("without wgmma") && warning.text.contains("62%"));
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn slow_the_peak_is_that_of_wgmma_and_a_single_k_step_is_right() {
    let folder = Folder::new();
    let line =
        "matmul --m 9 --n 9 --k 9 --dtype bf16 --kernel matrix16-64x128x64-16x128-w32-ring4-wgmma";
    let line = format!("bench {line} --device gpu --sample-time 0.001");
    assert!(on_driver(&folder, "as-h100", &line).output().unwrap().status.success());
    let rows = folder.saved().results;
    let types_on = |instruction| {
        let own = rows.iter().filter(|row| row.instruction.as_deref() == Some(instruction));
        Vec::from_iter(own.map(|row| row.dtype.name()))
    };
    // Each type has a peak, and the last row is the product. wgmma has no form for f64.
    assert_eq!(types_on("wgmma"), ["f16", "bf16", "tf32", "fp8", "int8", "bf16"]);
    assert_eq!(types_on("mma.sync"), ["f64"]);
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn slow_a_fault_in_any_layout_of_wgmma_is_caught() {
    for layout in ["a", "b", "d"] {
        let (row, notes) = only_row("as-h100", &[("EMULATOR_PLANTS", layout)], PRODUCT);
        assert!(notes.contains("-wgmma failed its self-check: wrong result"), "{layout}: {notes}");
        assert!(row.has_warning(WarningKind::Understated));
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn a_driver_that_dies_of_wgmma_costs_one_row_and_keeps_its_other_matrix_instruction() {
    for fault in ["crash", "sticky"] {
        let (rows, status) = attempt(("EMULATOR_FAULTS", fault), PRODUCT);
        let [lost, row] = &rows[..] else { panic!("{fault}: {rows:?}") };
        assert!(status == 1 && lost.kernel.as_ref().unwrap().ends_with("-wgmma"), "{lost:?}");
        assert_eq!((row.status, row.instruction.as_deref()), (Status::Ok, Some("mma.sync")));
        assert!(
            row.has_warning(WarningKind::LostFeature) && row.has_warning(WarningKind::Understated),
            "{row:?}"
        );
    }
}
