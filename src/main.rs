//! The `tilemark` program.

fn main() -> std::process::ExitCode {
    tilemark::cli::main()
}
