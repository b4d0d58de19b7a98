//! The checks of tracers, filters, commands and recursion. Each compares a trace with what the program is known to do.

use crate::{Verdict, Workload, expect};

/// The job `tree` does this twice.
const TREE: &str = "st_root{ st_branch{ st_leaf st_leaf } st_other st_leaf }";

fn graph_is(workload: &Workload, filter: &str, expected: &str) -> Verdict {
    let run = workload.run("tree", filter)?;
    expect("the graph", run.outline()?.as_str(), expected)?;
    Ok(format!("{} events", run.summary.events))
}

pub fn function_graph(workload: &Workload) -> Verdict {
    graph_is(workload, "st_*", &[TREE; 2].join(" "))
}

pub fn function(workload: &Workload) -> Verdict {
    let events = workload.run("tree", "current_tracer = function\nst_*\n!st_root")?.events()?;
    let once = [
        "st_branch <-st_root",
        "st_leaf <-st_branch",
        "st_leaf <-st_branch",
        "st_other <-st_root",
        "st_leaf <-st_root",
    ];
    expect("the calls", events.iter().map(|(_, call)| call.as_str()).collect(), once.repeat(2))?;
    Ok(format!("{} events", events.len()))
}

pub fn profile(workload: &Workload) -> Verdict {
    let run = workload.run("tree", "current_tracer = profile\nst_*")?;
    expect("the counts", run.calls(), [("st_root", 2), ("st_branch", 2), ("st_other", 2), ("st_leaf", 6)].into())?;
    Ok(format!("{} calls", run.summary.counted_calls))
}

pub fn nop(workload: &Workload) -> Verdict {
    let summary = workload.run("tree", "current_tracer = nop")?.summary;
    expect("events and counted calls", summary.events + summary.counted_calls, 0)?;
    Ok("0 events".into())
}

pub fn filter_by_name(workload: &Workload) -> Verdict {
    let filter = "st_*\n!st_branch\nset_ftrace_notrace = *other";
    graph_is(workload, filter, &["st_root{ st_leaf st_leaf st_leaf }"; 2].join(" "))
}

pub fn filter_by_graph(workload: &Workload) -> Verdict {
    graph_is(workload, "st_*\nset_graph_function = st_branch", &["st_branch{ st_leaf st_leaf }"; 2].join(" "))
}

/// The count makes it fire in the first round only.
pub fn command(workload: &Workload) -> Verdict {
    let expected = format!("st_root{{ st_branch }} {TREE}");
    graph_is(workload, "st_*\nst_root:traceon\nst_branch:traceoff:1", &expected)
}

/// The program spends most of its time in the tracer, so that is where most signals land.
pub fn signals(workload: &Workload) -> Verdict {
    let run = workload.run("storm", "st_*\nbuffer_size_kb = 32768")?;
    let [branches, signals] = run.printed()?;
    if signals == 0 {
        return Err("no timer signal came".into());
    }
    let calls = [("st_branch", branches), ("st_handler", signals), ("st_leaf", 2 * branches + signals)];
    expect("the calls", run.calls(), calls.into())?;
    expect("entries and exits", run.summary.events, 2 * run.calls().values().sum::<u64>())?;
    Ok(format!("{signals} traced handlers among {} events", run.summary.events))
}

pub fn own_code(workload: &Workload) -> Verdict {
    let run = workload.run("routines", "memcpy\nmemset")?;
    let [made, ran, ever_ran] = run.printed()?;
    expect("calls of the program's memcpy and memset", ran, made)?;
    expect("those in the trace", run.calls().values().sum(), ever_ran)?;
    Ok(format!("{made} calls of memcpy and memset, none from the tracer"))
}
