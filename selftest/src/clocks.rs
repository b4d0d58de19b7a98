//! The checks of clocks. The program reads `CLOCK_MONOTONIC` before and after an event, so a busy machine can only widen
//! the range that the event's time has to be in.

use crate::{Verdict, Workload, expect};

/// Twice what NTP may slew a clock by.
const RATE_TOLERANCE: f64 = 0.001;
/// For the error of a calibration, and for rounding.
const TOLERANCE_US: u64 = 20;
const ADVICE: &str = "try trace_clock = mono";

fn advise(clock: &str, cause: String) -> String {
    if clock == "tsc" { format!("tsc: {cause}; {ADVICE}") } else { format!("{clock}: {cause}") }
}

pub fn rate(workload: &Workload, setting: &str) -> Verdict {
    let run = workload.run("nap", &format!("st_*\n{setting}"))?;
    let nap = run.report.functions.iter().find(|row| row.name == "st_nap").ok_or("the call is not in the trace")?;
    let verdict = judge_rate(nap.total_ns, run.printed()?);
    verdict.map(|seen| format!("{}: {seen}", run.summary.clock)).map_err(|cause| advise(run.summary.clock, cause))
}

fn judge_rate(traced: u64, [before, start, end, after]: [u64; 4]) -> Verdict {
    let [traced, least, most] =
        [traced, end.saturating_sub(start), after.saturating_sub(before)].map(|ns| ns as f64 / 1e6);
    let seen = format!("{traced:.3} ms, and {least:.3} to {most:.3} by CLOCK_MONOTONIC");
    let is_right = (least * (1.0 - RATE_TOLERANCE)..=most * (1.0 + RATE_TOLERANCE)).contains(&traced);
    if is_right { Ok(seen) } else { Err(seen) }
}

pub fn order(workload: &Workload, setting: &str) -> Verdict {
    let run = workload.run("cpus", &format!("current_tracer = function\nst_*\n{setting}"))?;
    let times = Vec::from_iter(run.events()?.into_iter().map(|(time, _)| time));
    judge_order(&times).map_err(|cause| advise(run.summary.clock, cause))
}

fn judge_order(times: &[u64]) -> Verdict {
    match times.windows(2).find(|pair| pair[1] < pair[0]) {
        Some(pair) => Err(format!("it went back by {} us within one thread", pair[0] - pair[1])),
        None if times.first() == times.last() => Err(format!("it stood still for {} events", times.len())),
        None => Ok(format!("never back in {} events", times.len())),
    }
}

pub fn cpus(workload: &Workload, setting: &str) -> Verdict {
    let run = workload.run("cpus", &format!("current_tracer = function\nst_*\n{setting}"))?;
    let visits = run.events()?.into_iter().filter(|(_, call)| call.starts_with("st_other")).map(|(time, _)| time);
    judge_cpus(&Vec::from_iter(visits), run.numbers.as_chunks().0).map_err(|cause| advise(run.summary.clock, cause))
}

/// A visit is a CPU, and the nanoseconds before and after its event.
fn judge_cpus(times: &[u64], visits: &[[u64; 3]]) -> Verdict {
    expect("events", times.len(), visits.len())?;
    let error = |(&time, &[cpu, before, after]): (&u64, &[u64; 3])| {
        ((before / 1000).saturating_sub(time).max(time.saturating_sub(after.div_ceil(1000))), cpu)
    };
    let cpus = std::collections::BTreeSet::from_iter(visits.iter().map(|[cpu, ..]| cpu)).len();
    match times.iter().zip(visits).map(error).max() {
        None => Err("the program may not choose its CPU".into()),
        Some((error, cpu)) if error > TOLERANCE_US => Err(format!("CPU {cpu} is {error} us off CLOCK_MONOTONIC")),
        Some((error, _)) => {
            Ok(format!("at most {error} us off CLOCK_MONOTONIC on {cpus} CPU{}", &"s"[..(cpus > 1).into()]))
        }
    }
}

pub fn counter(workload: &Workload) -> Verdict {
    let events = workload.run("tree", "current_tracer = function\nst_*\ntrace_clock = counter")?.events()?;
    expect("the counts", events.iter().map(|(count, _)| *count).collect(), Vec::from_iter(1..=12))?;
    Ok("counts 1 to 12".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_clock_fails_with_its_fault() {
        let (nap, visits) = ([0, 1000, 50_001_000, 50_002_000], [[0, 100_000, 101_000], [3, 200_000, 201_000]]);
        let rows = [
            (judge_rate(50_001_000, nap), Ok("50.001 ms")),
            (judge_rate(50_100_000, nap), Err("50.100 ms")),
            (judge_rate(49_900_000, nap), Err("49.900 ms")),
            (judge_order(&[1, 1, 2]), Ok("never back")),
            (judge_order(&[1, 9, 2]), Err("it went back by 7 us")),
            (judge_order(&[4, 4, 4]), Err("it stood still")),
            (judge_cpus(&[100, 201], &visits), Ok("at most 0 us off CLOCK_MONOTONIC on 2 CPUs")),
            (judge_cpus(&[100, 251], &visits), Err("CPU 3 is 50 us off")),
            (judge_cpus(&[70, 200], &visits), Err("CPU 0 is 30 us off")),
            (judge_cpus(&[], &[]), Err("the program may not")),
        ];
        for (found, expected) in rows {
            let text = found.as_ref().unwrap_or_else(|text| text);
            assert!(
                found.is_ok() == expected.is_ok() && text.starts_with(expected.unwrap_or_else(|it| it)),
                "{found:?}"
            );
        }
    }
}
