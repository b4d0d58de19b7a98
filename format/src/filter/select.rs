//! Applies a filter's lists to the functions of one module.

use super::{List, Pattern, Rule, Settings, glob, parse};
use crate::sites::Record;

/// The lists that one function is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Marks(u8);

impl Marks {
    fn has(self, list: List) -> bool {
        self.0 & 1 << list as u8 != 0
    }

    fn set(&mut self, list: List, member: bool) {
        self.0 = self.0 & !(1 << list as u8) | u8::from(member) << list as u8;
    }

    /// Its calls are recorded.
    pub fn traced(self) -> bool {
        self.has(List::Filter) && !self.has(List::Notrace)
    }

    /// It is in `set_graph_function`.
    pub fn opens_scope(self) -> bool {
        self.has(List::GraphFunction)
    }
}

/// Fills `marks`, one for each of the functions in the file named `module`. `settings` were read from `text`.
/// `tried` hears of each pattern in turn: its line, and whether it matched any of the module's sites.
pub fn select<'a, 'b>(
    (text, settings): (&'a [u8], &Settings),
    module: &[u8],
    functions: impl Iterator<Item = Record<'b>> + Clone,
    marks: &mut [Marks],
    tried: &mut dyn FnMut(u32, Pattern<'a>, bool),
) {
    let start = |list| list == List::Filter && !settings.narrowed;
    marks.fill(Marks(u8::from(start(List::Filter)) << List::Filter as u8));
    // `Settings::read` has found no error in the text.
    let _ = parse(text, &mut |line, rule| {
        let (list, pattern, member) = match rule {
            Rule::Add(list, pattern) => (list, pattern, true),
            Rule::Remove(list, pattern) => (list, pattern, false),
            Rule::Clear(list) => return marks.iter_mut().for_each(|marks| marks.set(list, start(list))),
            _ => return,
        };
        if pattern.module.is_some_and(|wanted| !glob::matches(wanted, module)) {
            return tried(line, pattern, false);
        }
        let mut matched = false;
        for (function, marks) in functions.clone().zip(marks.iter_mut()) {
            if function.names().any(|name| glob::matches(pattern.function, name)) && function.is_site() {
                marks.set(list, member);
                matched = true;
            }
        }
        tried(line, pattern, matched);
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sites::{Header, Kind};

    #[test]
    fn rules_apply_in_order() {
        let header = Header { kind: Kind::Fentry as u8, ..Header::default() };
        let functions = [("a1", ""), ("a2", ""), ("b", "_Z1bv")].map(|(name, other)| Record {
            header,
            name: name.as_bytes(),
            spellings: other.as_bytes(),
        });
        let rows: [(&str, &str, &[u32]); 11] = [
            // filter, what it traces, lines that match nothing
            ("", "a1 a2 b", &[]),
            ("a*", "a1 a2", &[]),
            ("!a1", "a2 b", &[]),
            ("a*\n!a1", "a2", &[]),
            ("!a1\na*", "a1 a2", &[]),
            ("set_ftrace_notrace = a1\na*", "a2", &[]),
            ("_Z1bv", "b", &[]),
            ("#\ntypo", "", &[2]),
            ("*:mod:libz*", "", &[1]),
            ("b:mod:prog", "b", &[]),
            ("a1\nset_ftrace_filter =", "a1 a2 b", &[]),
        ];
        for (text, expected, expected_unmatched) in rows {
            let (mut marks, mut unmatched) = ([Marks::default(); 3], Vec::new());
            let settings = Settings::read(text.as_bytes()).unwrap();
            select(
                (text.as_bytes(), &settings),
                b"prog",
                functions.into_iter(),
                &mut marks,
                &mut |line, _, matched| unmatched.extend((!matched).then_some(line)),
            );
            let traced = functions.iter().zip(marks).filter(|(_, marks)| marks.traced());
            let names: Vec<_> = traced.map(|(function, _)| String::from_utf8_lossy(function.name)).collect();
            assert_eq!((names.join(" ").as_str(), &unmatched[..]), (expected, expected_unmatched), "{text:?}");
        }
    }
}
