//! Sums up the verdicts, and names each trial that was not simply the same.

use std::fmt;

use crate::catalog::{Kind, Trial};
use crate::trial::{Traced, Verdict};

pub struct Tally<'a> {
    verdicts: Vec<(&'a Trial, Verdict)>,
    missing: Vec<String>,
}

impl<'a> Tally<'a> {
    pub fn new(mut verdicts: Vec<(&'a Trial, Verdict)>, missing: Vec<String>) -> Self {
        verdicts.sort_by_key(|(trial, _)| (trial.kind, &trial.name));
        Self { verdicts, missing }
    }

    fn of(&self, kind: Kind) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(move |(trial, _)| trial.kind == kind).map(|(_, verdict)| verdict)
    }

    fn same(&self, kind: Kind) -> impl Iterator<Item = Traced> {
        self.of(kind).filter_map(|verdict| if let Verdict::Same(traced) = verdict { Some(*traced) } else { None })
    }

    /// The programs and libraries that recorded events and behaved as untraced.
    pub fn same_files(&self) -> usize {
        [Kind::Job, Kind::Usage, Kind::Library].into_iter().flat_map(|kind| self.same(kind)).count()
    }

    pub fn failures(&self) -> usize {
        self.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Failed(_))).count()
    }
}

impl fmt::Display for Tally<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:32}{:>7}{:>7}{:>16}", "", "tried", "same", "events")?;
        for (kind, title) in [
            (Kind::Job, "Programs, with a job"),
            (Kind::Usage, "Programs, --version and --help"),
            (Kind::Library, "Libraries"),
            (Kind::PythonTest, "Parts of CPython's test suite"),
        ] {
            let (tried, same) = (self.of(kind).count(), self.same(kind).count());
            let events: u64 = self.same(kind).map(|traced| traced.events).sum();
            writeln!(out, "{title:32}{tried:>7}{same:>7}{events:>16}")?;
        }
        for (trial, verdict) in self.verdicts.iter().filter(|(_, verdict)| !matches!(verdict, Verdict::Same(_))) {
            writeln!(out, "{}: {verdict}", trial.name)?;
        }
        if !self.missing.is_empty() {
            writeln!(out, "Not installed: {}", self.missing.join(", "))?;
        }
        let tests: u64 = self.same(Kind::PythonTest).map(|traced| traced.tests).sum();
        let (files, failures) = (self.same_files(), self.failures());
        writeln!(out, "{files} files and {tests} tests of CPython behaved as untraced; {failures} failed")
    }
}
