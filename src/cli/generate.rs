//! Shell completions, the man page and the command reference, all made from the flags, and the
//! schema of `stowage.yaml`.

use clap_complete::Shell;

use super::console::Console;
use crate::{
    base::{Result, to_json},
    families::stowage,
    ops::Status,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Bash,
    Zsh,
    Fish,
    Man,
    /// The command reference, as Markdown
    Reference,
    /// The JSON Schema of stowage.yaml
    Schema,
}

/// Print shell completions, the man page, the reference or a JSON Schema
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage generate bash > /etc/bash_completion.d/stowage\n  stowage generate man > /usr/local/share/man/man1/stowage.1"
)]
pub(crate) struct Generate {
    /// One of these
    what: Output,
}

impl Generate {
    pub(crate) fn run(&self, console: &Console, cli: clap::Command) -> Result<Status> {
        let text = match self.what {
            Output::Bash => completions(Shell::Bash, cli),
            Output::Zsh => completions(Shell::Zsh, cli),
            Output::Fish => completions(Shell::Fish, cli),
            Output::Man => man_page(cli.disable_help_subcommand(true))?,
            Output::Reference => reference(&cli.disable_help_subcommand(true)).into_bytes(),
            Output::Schema => to_json(&stowage::json_schema()),
        };
        console.raw(&text);
        Ok(Status::Done)
    }
}

fn completions(shell: Shell, mut cli: clap::Command) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "stowage", &mut script);
    script
}

fn man_page(cli: clap::Command) -> Result<Vec<u8>> {
    let mut page = Vec::new();
    clap_mangen::Man::new(cli.clone()).render(&mut page)?;
    for (name, help) in helps(&cli).into_iter().skip(1) {
        let escape = |line: &str| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-"));
        let lines: String = help.lines().map(escape).collect();
        page.extend(format!(".SH \"{}\"\n.nf\n{lines}.fi\n", name.to_uppercase()).bytes());
    }
    Ok(page)
}

fn reference(cli: &clap::Command) -> String {
    let mut page = String::from(
        "# Commands\n\n`stowage generate reference` writes this page. The general options apply to every command.\n",
    );
    for (name, help) in helps(cli) {
        page += &format!("\n## {name}\n\n```text\n{help}```\n");
    }
    page
}

/// The help of the program and of each command, at a fixed width and with the general options only once.
fn helps(cli: &clap::Command) -> Vec<(String, String)> {
    let render = |name: String, command: &clap::Command| {
        let mut command =
            command.clone().bin_name(&name).term_width(110).mut_args(|arg| arg.hide_env_values(true));
        (name, command.render_help().to_string())
    };
    let commands =
        cli.get_subcommands().map(|command| render(format!("stowage {}", command.get_name()), command));
    std::iter::once(render("stowage".to_owned(), cli)).chain(commands).collect()
}
