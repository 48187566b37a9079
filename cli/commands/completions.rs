//! Completion scripts for shells.

use std::io::Write;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::Cli;
use crate::failure::Result;
use crate::print::stdout;

#[derive(Args)]
#[command(after_help = "Examples:
  cullet completions bash > ~/.local/share/bash-completion/completions/cullet
  cullet completions fish > ~/.config/fish/completions/cullet.fish")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "cullet", &mut script);
        let mut out = stdout()?;
        Ok(out.write_all(&script).and_then(|()| out.flush())?)
    }
}
