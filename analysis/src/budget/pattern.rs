//! Writes filter lines that each drop one name.

use elftrace_format::filter::{self, Change, List, Pattern, Rule};

/// The line, with no end, that drops the functions which a trace calls `name`.
pub fn notrace_line(name: &str) -> String {
    let line = |pattern: &str| format!("{} = {pattern}", List::Notrace.name());
    let plain = glob(name, false);
    let pattern = Pattern { function: plain.as_bytes(), ..Pattern::default() };
    let (text, mut rules) = (line(&plain), Vec::new());
    let parsed = filter::parse(text.as_bytes(), &mut |_, rule| {
        rules.push(rule);
        Ok(())
    });
    let is_whole = parsed.is_ok() && rules == [Rule::Functions(pattern, Change::Member(List::Notrace, true))];
    if is_whole { text } else { line(&glob(name, true)) }
}

/// `guards` also hides what the grammar would take for the end of a pattern, a command or a comment.
fn glob(name: &str, guards: bool) -> String {
    let (mut glob, mut rest) = (String::new(), name);
    while let Some(letter) = rest.chars().next() {
        // How a trace shows a byte that is no text, or a control character, which from 0x80 has two bytes.
        let code = rest.strip_prefix("\\x").and_then(|digits| u8::from_str_radix(digits.get(..2)?, 16).ok());
        if let Some(code @ (..0x20 | 0x7f..)) = code {
            glob += if (0x80..0xa0).contains(&code) { "?*" } else { "?" };
            rest = &rest[4..];
            continue;
        }
        // And a character that would reorder or break a line.
        let shown = rest.strip_prefix("\\u").and_then(|digits| u32::from_str_radix(digits.get(..4)?, 16).ok());
        if let Some(letter) = shown.and_then(char::from_u32).filter(|letter| !letter.is_ascii()) {
            glob += &"?".repeat(letter.len_utf8());
            rest = &rest[6..];
            continue;
        }
        match letter {
            '*' | '?' | '[' | '\\' => glob.extend(['\\', letter]),
            '!' if guards => glob += "\\!",
            ' ' | ':' | '#' if guards => glob.extend(['[', letter, ']']),
            '\u{a0}' | '\u{200b}' | '\u{feff}' if guards => glob += &"?".repeat(letter.len_utf8()),
            _ => glob.push(letter),
        }
        rest = &rest[letter.len_utf8()..];
    }
    glob
}

#[cfg(test)]
mod tests {
    use super::*;
    use elftrace_format::filter::Text;

    #[test]
    fn a_line_matches_its_name_and_no_other() {
        let names: &[&[u8]] = &[
            b"f",
            b"fg",
            b"f*",
            b"f?",
            b"f g",
            b"f:g",
            b"f:traceoff",
            b"f #g",
            b"f<a #g>",
            b"f ",
            b"!f",
            b"#f",
            b"f\\",
            b"f\n!x",
            b"e\xff",
            "d\u{85}".as_bytes(),
            "c\u{a0}c".as_bytes(),
            "b\u{202e}".as_bytes(),
            b"overwrite",
            b"A::operator*",
            b"A::operator*=",
            b"A::operator[]",
            b"A::operator>",
            b"operator new",
            b"operator new[]",
            b"virtual thunk to A::f",
            b"std::map<int, char const*>::at",
            b"<[T] as core::fmt::Debug>::fmt",
            b"<T as core::fmt::Debug>::fmt",
            b"main::{closure#0}",
            b"puts@plt",
        ];
        for name in names {
            let (line, mut matched) = (notrace_line(&Text(name).to_string()) + "  # why", Vec::new());
            let parsed = filter::parse(line.as_bytes(), &mut |_, rule| {
                let Rule::Functions(pattern, Change::Member(List::Notrace, true)) = rule else { panic!("{line}") };
                matched.extend(names.iter().filter(|name| filter::glob::matches(pattern.function, name)));
                Ok(())
            });
            assert_eq!((parsed.is_ok(), matched), (true, vec![name]), "{line}");
        }
        assert_eq!(notrace_line("std::map<int, int>::at"), "set_ftrace_notrace = std::map<int, int>::at");
    }
}
