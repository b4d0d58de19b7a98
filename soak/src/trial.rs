//! Rewrites one file, runs its line untraced and traced, and judges the result.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::catalog::{Kind, Trial, name_of};
use crate::folder::{Folder, Outcome, Way};

/// How many more untraced runs may show that a program differs from itself.
const REPEATS: usize = 3;

/// What the last traced run shows.
#[derive(Clone, Copy, Default)]
pub struct Traced {
    pub sites: u64,
    /// With those that were overwritten, or came after the size limit.
    pub events: u64,
    /// The tests that CPython says it ran.
    pub tests: u64,
}

pub enum Verdict {
    Same(Traced),
    /// The output differs between untraced runs too. The status was the same.
    Unsteady,
    /// The job fails untraced, so it shows nothing.
    Unusable(String),
    /// The line ran as untraced, but never called into the library.
    NotEntered,
    Refused(String),
    Failed(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Same(traced) => write!(out, "same; {} sites on, {} events", traced.sites, traced.events),
            Self::Unsteady => write!(out, "same status; the output differs between untraced runs too"),
            Self::Unusable(why) => write!(out, "fails untraced: {why}"),
            Self::NotEntered => write!(out, "same, but none of its functions was entered"),
            Self::Refused(why) => write!(out, "refused: {why}"),
            Self::Failed(why) => write!(out, "FAILED: {why}"),
        }
    }
}

pub fn run(trial: &Trial, elftrace: &Path) -> Verdict {
    match Folder::new(trial, elftrace) {
        Ok(folder) => judge(trial, &folder)
            .unwrap_or_else(|error| Verdict::Failed(format!("{error:#}; see {}", folder.keep().display()))),
        Err(error) => Verdict::Failed(format!("{error:#}")),
    }
}

fn judge(trial: &Trial, folder: &Folder) -> Result<Verdict> {
    let expected = folder.run(Way::Untraced)?;
    if !expected.status.success() {
        return Ok(Verdict::Unusable(format!("{}: {}", expected.status, first_line(&expected.stderr))));
    }
    let name = name_of(&trial.file);
    let rewrite = folder.elftrace(&["rewrite", "--all", &format!("plain/{name}"), "-o", &format!("traced/{name}")])?;
    match rewrite.status.code() {
        Some(0) => {}
        Some(1) => return Ok(Verdict::Refused(first_line(&rewrite.stderr))),
        _ => bail!("rewrite: {}: {}", rewrite.status, first_line(&rewrite.stderr)),
    }
    // Only a recording is sure to hold every process of a line, so it comes last. Python's would be all size limit.
    let ways = if trial.kind == Kind::PythonTest { &[Way::Alone][..] } else { &[Way::Alone, Way::Recorded] };
    for &way in ways {
        let found = folder.run(way)?;
        let cause = || format!("{way:?}: {}", difference(&expected, &found));
        ensure!(found.status == expected.status, "{}", cause());
        if found != expected {
            ensure!(differs_from_itself(folder, &expected)?, "{}", cause());
            return Ok(Verdict::Unsteady);
        }
    }
    let traced = read_trace(folder, &expected)?;
    ensure!(traced.sites > 0, "no site was turned on");
    ensure!(traced.events > 0 || trial.kind == Kind::Library, "no event was recorded");
    Ok(if traced.events > 0 { Verdict::Same(traced) } else { Verdict::NotEntered })
}

fn differs_from_itself(folder: &Folder, first: &Outcome) -> Result<bool> {
    for _ in 0..REPEATS {
        if folder.run(Way::Untraced)? != *first {
            return Ok(true);
        }
    }
    Ok(false)
}

fn read_trace(folder: &Folder, outcome: &Outcome) -> Result<Traced> {
    let output = folder.elftrace(&["info", "--json"])?;
    ensure!(output.status.success(), "info: {}: {}", output.status, first_line(&output.stderr));
    let info: Value = serde_json::from_slice(&output.stdout)?;
    let number = |value: &Value| value.as_u64().context("info lacks a number");
    let modules = info["modules"].as_array().context("info lists no modules")?;
    let (kept, text) = (number(&info["events"])?, String::from_utf8_lossy(&outcome.stdout));
    Ok(Traced {
        sites: modules.iter().filter_map(|module| module["traced"].as_u64()).max().unwrap_or(0),
        events: if kept == 0 { 0 } else { kept + number(&info["lost"])? },
        tests: text.lines().filter_map(|line| line.strip_prefix("Ran ")?.split(' ').next()?.parse::<u64>().ok()).sum(),
    })
}

fn first_line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).lines().next().unwrap_or_default().chars().take(200).collect()
}

/// The traced run's status, and the first line at which its output departs from the untraced one's.
fn difference(expected: &Outcome, found: &Outcome) -> String {
    let streams = [("stderr", &expected.stderr, &found.stderr), ("stdout", &expected.stdout, &found.stdout)];
    let Some((name, expected, text)) = streams.into_iter().find(|(_, expected, found)| expected != found) else {
        return found.status.to_string();
    };
    let same = expected.iter().zip(text).take_while(|(a, b)| a == b).count();
    let start = text[..same].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    format!("{}, {name} has {:?} for {:?}", found.status, first_line(&text[start..]), first_line(&expected[start..]))
}
