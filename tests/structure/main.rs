//! Holds the order of the modules in `src`, that no files use each other in a circle, and that no
//! match would take a new element type in silence.

mod matches;
mod uses;

use std::collections::BTreeSet;
use std::path::Path;

use uses::{Module, Uses, uses};

/// Each uses only those before it. So reading and showing results needs no driver code.
const ORDER: [&str; 22] = [
    "error",
    "lists",
    "locks",
    "temporary",
    "atomic_file",
    "names",
    "setters",
    "statistics",
    "isa",
    "workers",
    "tensor",
    "op",
    "verify",
    "record",
    "hardware",
    "platform",
    "verdict",
    "report",
    "backend",
    "engine",
    "measure",
    "cli",
];

fn of_the_crate() -> Uses {
    uses(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

/// Each use for which `is_wrong` holds, as text.
fn offences(uses: &Uses, is_wrong: impl Fn(&[&str], &[&str]) -> bool) -> Vec<String> {
    let pairs = uses.iter().flat_map(|(user, used)| used.iter().map(move |used| [user, used]));
    let wrong = pairs.filter(|pair| {
        let [user, used] = pair.map(|module| module.iter().map(String::as_str).collect::<Vec<_>>());
        is_wrong(&user, &used)
    });
    wrong.map(|[user, used]| format!("{} uses {}", user.join("::"), used.join("::"))).collect()
}

/// The uses that lie on a circle.
fn circles(uses: &Uses) -> Vec<String> {
    offences(uses, |user, used| {
        let start: Module = used.iter().map(|&name| name.into()).collect();
        let (mut reached, mut pending) = (BTreeSet::new(), vec![&start]);
        while let Some(module) = pending.pop() {
            pending.extend(uses[module].iter().filter(|&next| reached.insert(next)));
        }
        reached.iter().any(|&module| module == user)
    })
}

#[test]
fn each_module_uses_only_those_before_it() {
    let uses = of_the_crate();
    let tops: BTreeSet<_> = uses.keys().filter_map(|module| Some(&**module.first()?)).collect();
    assert_eq!(tops, ORDER.into());
    let place_of = |module: &[&str]| ORDER.iter().position(|name| module.first() == Some(name));
    let is_later =
        |user: &[&str], used: &[&str]| !user.is_empty() && place_of(used) > place_of(user);
    assert_eq!(offences(&uses, is_later), [""; 0]);
}

#[test]
fn measuring_never_judges_and_only_the_registry_names_a_back_end() {
    let is_wrong = |user: &[&str], used: &[&str]| match used {
        ["verdict" | "report", ..] => matches!(user, ["backend" | "engine" | "measure", ..]),
        ["backend", own @ ("cpu" | "gpu"), ..] => {
            user != ["backend", "registry"] && !user.starts_with(&["backend", own])
        }
        _ => false,
    };
    assert_eq!(offences(&of_the_crate(), is_wrong), [""; 0]);
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    assert_eq!(circles(&of_the_crate()), [""; 0]);
}

#[test]
fn a_circle_is_found_through_a_parent_a_re_export_and_a_macro() {
    let source = tempfile::tempdir().unwrap();
    std::fs::create_dir(source.path().join("a")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod c; pub use c::Far as Renamed;"),
        ("a/mod.rs", "mod b; pub fn top() { b::low() }"),
        ("a/b.rs", "use crate::{Renamed}; pub fn low() {}"),
        ("c.rs", "pub struct Far; fn show() { println!(\"{:?}\", super::a::top()) }"),
    ] {
        std::fs::write(source.path().join(file), text).unwrap();
    }
    assert_eq!(circles(&uses(source.path())), ["a uses a::b", "a::b uses c", "c uses a"]);
}
