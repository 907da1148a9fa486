//! What `-h` prints: one screen, with the first sentence on each common command or flag. `--help` has all the rest.

use clap::{Arg, Command, builder::StyledStr, error::ErrorKind};

/// What 80 columns leave beside a flag.
const LONGEST_SUMMARY: usize = 58;

/// The commands that get a line each. The others are only named.
const COMMON_COMMANDS: [(&str, &[&str]); 3] = [
    ("On the connected side", &["init", "plan", "lock", "bundle", "mirror"]),
    ("Inside the gap", &["verify", "serve", "load", "push", "rewrite", "check"]),
    ("On either side", &["inspect", "diff"]),
];

/// By their long names.
fn common_flags(command: &str) -> &'static [&'static str] {
    match command {
        "plan" => &["site", "ignore", "var", "only", "skip", "strict", "json"],
        "lock" => &["output", "lock", "update", "only", "skip", "platform", "strict", "keep-going"],
        "bundle" => &["output", "registry", "web", "lock", "since", "compact", "split", "sign", "keep-going"],
        "mirror" => &["registry", "into", "web", "lock", "only", "skip", "keep-going", "metrics"],
        "verify" => &["trust", "base", "strict", "live", "registry", "json"],
        "check" => &["registry", "web", "node-mirrors", "strict", "json"],
        "inspect" => &["format", "trust", "stream", "json"],
        "rewrite" => &["output", "registry", "web", "git", "pin", "release"],
        "push" => &["registry", "git", "dry-run", "skip", "base", "trust", "keep-going"],
        "export" => &["output", "only", "select", "platform", "base"],
        "serve" => &["listen", "tls-cert", "tls-key", "htpasswd", "trust", "access-log"],
        "load" => &["into", "trust", "copy", "rollback", "activate"],
        "releases" => &["activate", "rebuild", "json"],
        "diff" => &["stream", "volumes", "json"],
        "inventory" => &["output", "stream"],
        "sign" => &["key", "volumes"],
        "validate" => &["schema", "json"],
        "prune" => &["keep", "older-than", "max-size", "yes"],
        "doctor" => &["registry", "target", "only", "json"],
        _ => &[],
    }
}

/// Whether the parser stopped for `-h`, or because no command was given.
pub(crate) fn is_wanted(stop: &clap::Error) -> bool {
    match stop.kind() {
        ErrorKind::DisplayHelp => !std::env::args_os().any(|word| word == "--help" || word == "help"),
        kind => kind == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand,
    }
}

/// The same command line, with each help cut to a screen.
pub(crate) fn shortened(cli: Command) -> Command {
    let mut built = cli.clone();
    built.build();
    let overview = overview(&cli);
    cli.override_help(overview).mut_subcommands(|command| {
        let whole = built.find_subcommand(command.get_name()).expect("it was built from these commands");
        command.override_help(screen(whole))
    })
}

fn overview(cli: &Command) -> String {
    let bold = cli.get_styles().get_header();
    let mut text = format!("{}\n\n", first_sentence(cli.get_about()));
    text += &format!("{bold}Usage:{bold:#} stowage [OPTIONS] <COMMAND>\n\n");
    let mut others: Vec<_> = cli.get_subcommands().map(Command::get_name).collect();
    for (heading, names) in COMMON_COMMANDS {
        text += &format!("{bold}{heading}:{bold:#}\n");
        for name in names {
            let about = cli.find_subcommand(name).and_then(Command::get_about);
            text += &format!("  {name:8} {}\n", first_sentence(about));
        }
        others.retain(|name| !names.contains(name));
    }
    text += &format!("{bold}Also:{bold:#} {}\n\n", others.join(", "));
    text + "`stowage COMMAND -h` shows the common flags, and `--help` shows everything."
}

fn screen(command: &Command) -> String {
    let (name, bold) = (command.get_name(), command.get_styles().get_header());
    let flags = common_flags(name).iter().map(|long| {
        command.get_arguments().find(|flag| flag.get_long() == Some(long)).expect("the command has that flag")
    });
    let rows: Vec<_> =
        command.get_positionals().chain(flags).map(|arg| (spelling(arg), summary(arg))).collect();
    let width = rows.iter().map(|(spelling, _)| spelling.len()).max().unwrap_or(0);

    let mut text = format!("{}\n\n", first_sentence(command.get_about()));
    text += &format!("{}\n\n", command.clone().render_usage().ansi());
    for (spelling, summary) in rows {
        text += &format!("  {spelling:width$}  {summary}\n");
    }
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    text += &format!("\n{}\n\n", examples.replacen("Example:", &format!("{bold}Example:{bold:#}"), 1));
    text + &format!("`stowage {name} --help` shows everything.")
}

/// Such as `-o, --output FILE`.
fn spelling(arg: &Arg) -> String {
    let value = arg.get_value_names().and_then(<[_]>::first).filter(|_| arg.get_action().takes_values());
    let value = value.map(|name| without_optional_parts(name));
    let short = arg.get_short().map(|letter| format!("-{letter},"));
    let long = arg.get_long().map(|name| format!("--{name}"));
    Vec::from_iter([short, long, value].into_iter().flatten()).join(" ")
}

/// `[http://]HOST[/PREFIX]` gives `HOST`.
fn without_optional_parts(value: &str) -> String {
    value.split(['[', ']']).step_by(2).collect()
}

/// The first sentence of its help, and its choices if the line has room for them.
fn summary(arg: &Arg) -> String {
    let sentence = first_sentence(arg.get_help());
    let choices: Vec<_> = arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let with_choices = format!("{sentence}: {}", choices.join(", "));
    let has_choices = arg.get_action().takes_values() && !choices.is_empty();
    if has_choices && with_choices.len() <= LONGEST_SUMMARY { with_choices } else { sentence }
}

fn first_sentence(help: Option<&StyledStr>) -> String {
    let help = help.map(ToString::to_string).unwrap_or_default();
    let end = [". ", " [default", " [env"].into_iter().filter_map(|mark| help.find(mark)).min();
    help[..end.unwrap_or(help.len())].to_owned()
}
