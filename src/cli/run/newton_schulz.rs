//! `tilemark run newton-schulz`: one array, or the matrices of a model.

use std::path::{Path, PathBuf};

use clap::Args;

use super::checkpoint::{Checkpoint, is_checkpoint};
use super::files::{Output, is_safetensors, load, split_name};
use super::model;
use super::operand::{InputFile, is_finite};
use super::runner::Flags;
use super::selection::{Filters, Selection, Taken, flattened};
use crate::cli::options::Iteration;
use crate::cli::paths::{ends_in, is_same_file};
use crate::cli::{Ending, print};
use crate::error::{Error, Result, require};
use crate::op::{Method, NewtonSchulz};
use crate::tensor::safetensors::Reader;

#[derive(Args)]
pub(super) struct Arguments {
    /// A .npy file with a matrix or a batch, a .safetensors file, a model's folder, or its index
    input: PathBuf,
    /// A .npy or .safetensors file, or a new folder for a folder or an index; all but .npy also get
    /// the input's other tensors
    #[arg(short, long, required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// auto, original, polynomial, symmetric, gram or paired
    #[arg(long, default_value = "auto")]
    method: Method,
    #[command(flatten)]
    filters: Filters,
    /// List what would be taken and left, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    iteration: Iteration,
}

impl Arguments {
    pub fn run(&self, flags: &Flags) -> Result<Ending> {
        let (path, name) = split_name(&self.input);
        let output = if self.dry_run { None } else { self.output.as_deref() };
        if !is_checkpoint(&path) {
            return self.array(&path, output, flags).map(|()| Ending::Done);
        }
        let checkpoint = Checkpoint::open(&path)?;
        let mut filters = self.filters.clone();
        filters.tensor.extend(name);
        let selection = Selection::new(&checkpoint, &filters)?;
        let Some(output) = output else {
            print::result(&selection.listing())?;
            checkpoint.note_files_left()?;
            return Ok(Ending::Done);
        };
        let is_npy =
            ends_in(output, &["npy"]) || checkpoint.is_one_file() && !is_safetensors(output);
        require!(
            !is_npy || selection.taken.len() <= 1,
            "a .npy file holds one array, not {}; write {}, or pick one with --tensor",
            selection.taken.len(),
            if checkpoint.is_one_file() { ".safetensors" } else { "a folder" }
        );
        selection.announce();
        let options = self.iteration.options(self.method);
        match &selection.taken[..] {
            [] => Err(Error::file(
                &path,
                "has no hidden weight to take; --dry-run says why each tensor is left, and --tensor can name others",
            )),
            [Taken { entry, matrices }] if is_npy => {
                let output = Output::create(output, [&self.input])?;
                let loaded = Reader::open(&checkpoint.shards[entry.shard])?.read(&entry.name)?;
                let input = InputFile::new(&entry.name, loaded.array).reshape(&matrices.shape)?;
                let names = std::slice::from_ref(&entry.name);
                let result = flags.run(|runner| runner.orthogonalise(input, &options, names))?;
                let result = result.to_dtype(matrices.dtype)?;
                output.write(&entry.name, &result.reshape(&entry.stored.shape)?)?.commit()?;
                Ok(Ending::Done)
            }
            taken => {
                flags.run(|runner| model::rewrite(runner, &options, &checkpoint, taken, output))
            }
        }
    }

    fn array(&self, path: &Path, output: Option<&Path>, flags: &Flags) -> Result<()> {
        let Filters { tensor, exclude, .. } = &self.filters;
        for (flag, values) in [("--tensor", tensor), ("--exclude", exclude)] {
            require!(
                values.is_empty(),
                "{flag} picks from a .safetensors file; leave it out for {}",
                path.display()
            );
        }
        let is_in_place = output.is_some_and(|output| is_same_file(output, path));
        let output = output.map(|output| Output::create(output, [&self.input])).transpose()?;
        let (input, name) = (load(path)?, path.display().to_string());
        require!(
            !is_in_place || is_finite(&input.array),
            "{name} holds a NaN or an infinity, which would spread over its matrix; write to another file"
        );
        let stored = input.array.spec().clone();
        let matrices = if self.filters.flatten { flattened(&stored) } else { stored.clone() };
        let options = self.iteration.options(self.method);
        let Some(output) = output else {
            NewtonSchulz::of(&matrices, matrices.dtype, options)?;
            return print::result(&format!("take  {name}  as {matrices}\n"));
        };
        let input = input.reshape(&matrices.shape)?;
        let result = flags.run(|runner| runner.orthogonalise(input, &options, &[name]))?;
        let dtype = if stored.dtype.is_float() { stored.dtype } else { result.dtype() };
        output.write("output", &result.to_dtype(dtype)?.reshape(&stored.shape)?)?.commit()
    }
}
