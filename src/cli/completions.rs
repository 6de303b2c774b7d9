//! `hookledger completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Arguments, output};

#[derive(clap::Args)]
#[command(after_help = "\
bash, in ~/.bashrc:  eval \"$(hookledger completions bash)\"
zsh, once:           hookledger completions zsh > \"${fpath[1]}/_hookledger\"
fish, once:          hookledger completions fish > ~/.config/fish/completions/hookledger.fish")]
pub struct Options {
    /// The shell to write the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(Options { shell }: Options) -> anyhow::Result<()> {
    // The library panics when it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), env!("CARGO_BIN_NAME"), &mut script);
    output::write(&script)
}
