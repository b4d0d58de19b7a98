//! Reads the text of `function_graph` back, as a user sees it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// How much of a graph [`Graph::outline`] keeps.
const OUTLINE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Graph {
    /// For each function, those that it is shown directly inside. `-` stands for none, or one that is not shown.
    callers: BTreeMap<String, BTreeSet<String>>,
    /// The most levels that are open at one time.
    pub levels: usize,
    /// `{` lines less `}` lines.
    pub unclosed: i64,
    /// The start of the graph on one line: `main{ parse /* text */ }`.
    pub outline: String,
}

impl Graph {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        assert!(text.starts_with("# tracer: function_graph\n"), "{text:.200}");
        let (mut graph, mut threads) = (Self::default(), HashMap::<&str, Vec<&str>>::new());
        let mut edges = BTreeSet::new();
        // Whether a thread waits for `record` depends on the machine's load.
        let is_note = |line: &str| line.starts_with('#') || line.starts_with("TID:") || line.contains("/* waited ");
        for line in text.lines().filter(|line| !is_note(line)) {
            let (columns, indented) = line.split_once("|  ").unwrap();
            let (open, body) = (threads.entry(&columns[..8]).or_default(), indented.trim_start());
            let depth = (indented.len() - body.len()) / 2;
            open.resize(depth, "-");
            let (name, suffix) = match (body.strip_suffix("();"), body.strip_suffix("() {")) {
                (Some(name), _) => (Some(name), ""),
                (_, Some(name)) => (Some(name), "{"),
                _ => (None, ""),
            };
            if let Some(name) = name {
                edges.insert((name, *open.last().unwrap_or(&"-")));
                graph.levels = graph.levels.max(depth + 1);
                open.extend((suffix == "{").then_some(name));
            }
            graph.unclosed += i64::from(suffix == "{") - i64::from(body.starts_with('}'));
            if graph.outline.len() < OUTLINE_BYTES {
                let space = if graph.outline.is_empty() { "" } else { " " };
                graph.outline.extend([space, name.unwrap_or(body), suffix]);
            }
        }
        for (name, caller) in edges {
            graph.callers.entry(name.to_owned()).or_default().insert(caller.to_owned());
        }
        graph
    }

    /// `expected` is `callee<caller,caller ...`, with callers in alphabetical order.
    #[track_caller]
    pub fn assert_callers(&self, expected: &str, case: &str) {
        for (name, callers) in expected.split_whitespace().map(|pair| pair.split_once('<').unwrap()) {
            let found: Vec<_> = self.callers.get(name).into_iter().flatten().map(String::as_str).collect();
            assert_eq!(found.join(","), callers, "callers of {name} in {case}");
        }
    }
}
