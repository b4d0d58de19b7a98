//! Folded stacks: `main;parse;next 1200`, a line for each stack.

use crate::sink::Sink;
use crate::tree::{Tree, frame_name};
use elftrace_analysis::{Bounds, Error, Function, Trace, Walked};
use rustc_hash::FxHashMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;

pub struct Lines<'a, W> {
    trace: &'a Trace,
    names: FxHashMap<Function, String>,
    pub sink: Sink<W>,
}

pub fn write(trace: &Trace, bounds: &Bounds, file: &File) -> Result<Walked, Error> {
    let mut lines = Lines::new(trace, file);
    let (mut tree, walked) = Tree::grow(trace, bounds, |tree| lines.drain(tree))?;
    lines.drain(&mut tree);
    lines.sink.finish().map(|_| walked)
}

impl<'a, W: Write> Lines<'a, W> {
    pub fn new(trace: &'a Trace, out: W) -> Self {
        Self { trace, names: FxHashMap::default(), sink: Sink::new(out) }
    }

    /// False if the output has failed.
    pub fn drain(&mut self, tree: &mut Tree) -> bool {
        tree.drain(|stack| {
            if stack.weight > 0 {
                for (outer, &frame) in stack.frames.iter().enumerate().rev() {
                    let name = self.names.entry(frame).or_insert_with(|| escaped(frame_name(self.trace, frame)));
                    self.sink.text(name).text(if outer > 0 { ";" } else { " " });
                }
                self.sink.number(stack.weight).text("\n").spill();
            }
        });
        self.sink.is_ok()
    }
}

/// The format has no quoting. Whatever its readers would take for syntax gets the `\xNN` of other unprintable bytes.
fn escaped(name: &str) -> String {
    let is_number = |word: &str| word.chars().all(|letter| letter.is_ascii_digit() || letter == '.');
    let mut text = String::from(if name.is_empty() { "_" } else { "" });
    for (at, letter) in name.char_indices() {
        let rest = &name[at + letter.len_utf8()..];
        let is_syntax = match letter {
            // XML has no way to write the last two.
            ';' | '\u{fffe}' | '\u{ffff}' => true,
            '#' => at == 0,
            // `_[k]` marks a kernel's frame.
            '[' => name[..at].ends_with('_') && rest.len() == 2 && rest.ends_with(']'),
            _ => letter.is_whitespace() && (at == 0 || is_number(rest)),
        };
        if is_syntax {
            letter.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
        } else {
            text.push(letter);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_would_be_misread_is_escaped() {
        let rows = [
            ("operator new[]", "operator new[]"),
            ("main::{lambda#1}", "main::{lambda#1}"),
            ("<[u8; 8]>::fmt", r"<[u8\x3b 8]>::fmt"),
            ("step 1.5", r"step\x201.5"),
            (" a ", r"\x20a\x20"),
            ("# a", r"\x23 a"),
            ("a_[k]", r"a_\x5bk]"),
            ("\u{ffff}", r"\xef\xbf\xbf"),
            ("", "_"),
        ];
        rows.into_iter().for_each(|(name, expected)| assert_eq!(super::escaped(name), expected));
    }
}
