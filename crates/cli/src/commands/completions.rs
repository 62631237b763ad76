//! `ackwise completions`

use crate::exit::{Exit, Outcome};
use crate::{Cli, output};
use clap::CommandFactory;
use clap_complete::Shell;

/// Print the script that makes a shell complete these commands
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ackwise completions bash > ~/.local/share/bash-completion/completions/ackwise
  ackwise completions fish > ~/.config/fish/completions/ackwise.fish")]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ackwise", &mut script);
    output::answer(String::from_utf8(script)?)?;
    Ok(Exit::Fine)
}
