//! Shows how far a run is. A terminal gets a line for each phase that is going on, over a bar of bytes. A log gets a
//! line of bytes now and then.

use std::{
    io::{self, IsTerminal, Write},
    sync::Arc,
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::base::{Activity, Progress, inert, size};

const DRAW_EVERY: Duration = Duration::from_millis(100);
const LOG_EVERY: Duration = Duration::from_secs(5);
const BYTES: &str = "{wide_bar} {decimal_bytes}/{decimal_total_bytes}  {decimal_bytes_per_sec}  {eta} left";
const USUAL_WIDTH: usize = 80;
/// More than a line has room for.
const MOST_NAMES: usize = 8;

/// Goes on until `bar` is finished.
pub(crate) fn show(progress: Arc<Progress>, bar: ProgressBar) {
    if io::stderr().is_terminal() {
        progress.tasks.watch();
        thread::spawn(move || draw(&progress, &bar));
    } else {
        thread::spawn(move || log(&progress, &bar));
    }
}

/// The bytes that are done, and all that are known.
fn bytes(progress: &Progress) -> (u64, u64) {
    let done = progress.done.get();
    (done, progress.expected.get().max(done))
}

fn log(progress: &Progress, bar: &ProgressBar) {
    let mut logged = 0;
    loop {
        thread::sleep(LOG_EVERY);
        let (done, total) = bytes(progress);
        if bar.is_finished() {
            return;
        }
        if done > logged {
            let rate = size((done - logged) / LOG_EVERY.as_secs());
            let _ = writeln!(io::stderr(), "{} of {}, {rate}/s", size(done), size(total));
            logged = done;
        }
    }
}

fn draw(progress: &Progress, bar: &ProgressBar) {
    let mut drawn = (String::new(), (0, 0));
    loop {
        thread::sleep(DRAW_EVERY);
        if bar.is_finished() {
            return;
        }
        let (activities, width) = (progress.tasks.activities(MOST_NAMES), terminal_width());
        let lines: Vec<_> = activities.iter().map(|activity| line(activity, width)).collect();
        let frame = (lines.join("\n"), bytes(progress));
        // Drawing would wipe out a prompt, such as ssh's, for as long as the run waits on it.
        if frame == drawn {
            continue;
        }
        let (phases, (done, total)) = &frame;
        let parts = [(!phases.is_empty()).then_some("{msg}"), (done < total).then_some(BYTES)];
        let template = Vec::from_iter(parts.into_iter().flatten()).join("\n");
        bar.set_style(ProgressStyle::with_template(&template).expect("the template is valid"));
        bar.set_length(*total);
        bar.set_position(*done);
        // A pause between two phases says nothing of the speed of the second.
        let (_, (was_done, was_total)) = drawn;
        if was_done == was_total {
            bar.reset_eta();
        }
        if bar.is_hidden() {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.set_message(phases.clone());
        drawn = frame;
    }
}

fn terminal_width() -> usize {
    let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
    if columns == 0 { USUAL_WIDTH } else { columns.into() }
}

/// Such as `downloading  41/180  quay.io/calico/node:v3.27.0, quay.io/calico/cni:v3.27.0`.
fn line(activity: &Activity, width: usize) -> String {
    let Activity { phase, done, total, running } = activity;
    let count = if *total > 0 { format!("{done}/{total}") } else { String::new() };
    let head = format!("{:11} {count:>9}  ", phase.as_str());
    let room = width.saturating_sub(head.len() + 1);
    let mut names = running.iter().map(|name| fit_to_show(name));
    let mut text = end_of(&names.next().unwrap_or_default(), room);
    for name in names {
        if text.chars().count() + ", ".len() + name.chars().count() > room {
            break;
        }
        text += &format!(", {name}");
    }
    head + &text
}

/// One line, and of a URL only its host and path: a login or a query may be a secret.
fn fit_to_show(name: &str) -> String {
    let name = name.split('?').next().unwrap_or_default();
    let name = match name.split_once("://") {
        Some((_, rest)) => {
            let host_end = rest.find('/').unwrap_or(rest.len());
            &rest[rest[..host_end].rfind('@').map_or(0, |at| at + 1)..]
        }
        None => name,
    };
    inert(name).replace('\n', " ")
}

/// The end of a name tells it from its neighbours.
fn end_of(name: &str, room: usize) -> String {
    let length = name.chars().count();
    if length <= room {
        return name.to_owned();
    }
    "...".chars().chain(name.chars().skip(length + 3 - room)).take(room).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Phase;

    fn shown(names: &[&str], width: usize) -> String {
        let running = names.iter().map(|name| name.to_string()).collect();
        line(&Activity { phase: Phase::Downloading, done: 3, total: 40, running }, width)
    }

    #[test]
    fn a_line_has_as_many_names_as_fit_and_keeps_the_end_of_a_long_one() {
        assert_eq!(shown(&["one", "two", "three"], 34), "downloading      3/40  one, two");
        assert_eq!(shown(&["registry.example/team/app:1"], 34), "downloading      3/40  ...m/app:1");
        assert_eq!(shown(&["name"], 10), "downloading      3/40  ");
    }

    #[test]
    fn a_line_has_no_login_query_or_control_character() {
        let names = ["https://me:p@ss@files.example/a@1.bin?k=secret", "a\u{1b}[2J\nb"];
        assert_eq!(shown(&names, 80), "downloading      3/40  files.example/a@1.bin, a\u{fffd}[2J b");
    }
}
