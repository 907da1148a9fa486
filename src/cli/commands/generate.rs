//! `stowage generate`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{
    cli::{Cli, console::Status, session::Session},
    error::Result,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Bash,
    Zsh,
    Fish,
    Man,
    /// The command reference, as Markdown
    Reference,
}

/// Print shell completions, the man page or the command reference
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage generate bash > /etc/bash_completion.d/stowage\n  stowage generate man > /usr/local/share/man/man1/stowage.1"
)]
pub struct Generate {
    /// What to print
    what: Output,
}

impl Generate {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let (mut cli, mut out) = (Cli::command().disable_help_subcommand(true), Vec::new());
        let mut complete =
            |shell: Shell| clap_complete::generate(shell, &mut Cli::command(), "stowage", &mut out);
        match self.what {
            Output::Bash => complete(Shell::Bash),
            Output::Zsh => complete(Shell::Zsh),
            Output::Fish => complete(Shell::Fish),
            Output::Man => {
                clap_mangen::Man::new(cli.clone()).render(&mut out)?;
                for (name, help) in helps(&mut cli).into_iter().skip(1) {
                    let lines: String = help
                        .lines()
                        .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-")))
                        .collect();
                    out.extend(format!(".SH \"{}\"\n.nf\n{lines}.fi\n", name.to_uppercase()).bytes());
                }
            }
            Output::Reference => {
                out.extend(b"# Commands\n\n`stowage generate reference` writes this page. The general options apply to every command.\n");
                out.extend(
                    helps(&mut cli)
                        .iter()
                        .flat_map(|(name, help)| format!("\n## {name}\n\n```text\n{help}```\n").into_bytes()),
                );
            }
        }
        session.console.raw(&out);
        Ok(Status::Done)
    }
}

/// The help of the program and of each command, at a fixed width and with the general options only once.
fn helps(cli: &mut clap::Command) -> Vec<(String, String)> {
    let render = |name: String, command: &clap::Command| {
        let command =
            command.clone().bin_name(&name).term_width(110).mut_args(|arg| arg.hide_env_values(true));
        (name, { command }.render_help().to_string())
    };
    let commands =
        cli.get_subcommands().map(|command| render(format!("stowage {}", command.get_name()), command));
    std::iter::once(render("stowage".to_owned(), cli)).chain(commands).collect()
}
