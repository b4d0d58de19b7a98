//! Filter text to rules.

use super::error::{Error, Expected, Problem};
use super::{List, MAX_BUFFER_KB, MAX_DEPTH, Nearest, Pattern, Rule, Tracer};

/// What a setting's value is.
#[derive(Clone, Copy)]
enum Value {
    Patterns(List),
    Tracer,
    Switch(fn(bool) -> Rule<'static>),
    Number(u32, u32, fn(u32) -> Rule<'static>),
}

const SETTINGS: [(&[u8], Value); 8] = [
    (b"current_tracer", Value::Tracer),
    (b"tracing_on", Value::Switch(Rule::TracingOn)),
    (b"overwrite", Value::Switch(Rule::Overwrite)),
    (b"buffer_size_kb", Value::Number(1, MAX_BUFFER_KB, Rule::BufferSizeKb)),
    (b"max_graph_depth", Value::Number(0, MAX_DEPTH, Rule::MaxGraphDepth)),
    (b"set_ftrace_filter", Value::Patterns(List::Filter)),
    (b"set_ftrace_notrace", Value::Patterns(List::Notrace)),
    (b"set_graph_function", Value::Patterns(List::GraphFunction)),
];

/// Besides ASCII's: the no-break space, the zero-width space and the byte order mark, which editors leave unseen.
const BLANKS: [&[u8]; 3] = ["\u{a0}".as_bytes(), "\u{200b}".as_bytes(), "\u{feff}".as_bytes()];

/// Calls `visit` with each rule of `text` and its line number, up to the first error.
pub fn parse<'a>(text: &'a [u8], visit: &mut dyn FnMut(u32, Rule<'a>)) -> Result<(), Error<'a>> {
    let (mut rest, mut line) = (text, 0);
    while !rest.is_empty() {
        let end = rest.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(rest.len());
        line += 1;
        parse_line(&rest[..end], &mut |rule| visit(line, rule)).map_err(|problem| Error { line, problem })?;
        rest = rest[end..].strip_prefix(b"\r\n").or(rest.get(end + 1..)).unwrap_or_default();
    }
    Ok(())
}

fn parse_line<'a>(line: &'a [u8], visit: &mut dyn FnMut(Rule<'a>)) -> Result<(), Problem<'a>> {
    if line.contains(&0) {
        return Err(Problem::NotText);
    }
    let comment = (0..line.len()).find(|&at| line[at] == b'#' && (at == 0 || trim_end(&line[..at]).len() < at));
    let line = trim_end(trim_start(&line[..comment.unwrap_or(line.len())]));
    if line.starts_with(b"[instance") {
        return Err(Problem::Instance);
    }
    let name_len = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
    let (name, rest) = line.split_at(name_len);
    let setting = SETTINGS.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
    match (trim_start(rest).strip_prefix(b"="), setting) {
        (Some(value), Some(setting)) => parse_value(name, setting, trim_start(value), visit),
        (Some(_), None) if name != b"operator" => {
            let mut nearest = Nearest::new(name);
            SETTINGS.iter().for_each(|(known, _)| nearest.offer(known));
            Err(Problem::UnknownSetting { name, nearest: nearest.names().next() })
        }
        (None, Some(_)) if blank_len(rest.strip_prefix(b":").unwrap_or(rest)).is_some() => {
            Err(Problem::MissingEquals { name })
        }
        _ => parse_patterns(List::Filter, line, visit),
    }
}

fn parse_value<'a>(
    name: &'a [u8],
    setting: Value,
    value: &'a [u8],
    visit: &mut dyn FnMut(Rule<'a>),
) -> Result<(), Problem<'a>> {
    let rule = match setting {
        Value::Patterns(list) if value.is_empty() => Ok(Rule::Clear(list)),
        Value::Patterns(list) => return parse_patterns(list, value, visit),
        Value::Tracer => {
            let tracer = Tracer::ALL.into_iter().find(|tracer| tracer.name().as_bytes() == value);
            tracer.map(Rule::Tracer).ok_or(Expected::Tracer)
        }
        Value::Switch(rule) => matches!(value, b"0" | b"1").then(|| rule(value == b"1")).ok_or(Expected::Switch),
        Value::Number(min, max, rule) => {
            let number = str::from_utf8(value).ok().and_then(|digits| digits.parse().ok());
            number.filter(|number| (min..=max).contains(number)).map(rule).ok_or(Expected::Number { min, max })
        }
    };
    rule.map(visit).map_err(|expected| Problem::BadValue { name, value, expected })
}

fn parse_patterns<'a>(list: List, mut text: &'a [u8], visit: &mut dyn FnMut(Rule<'a>)) -> Result<(), Problem<'a>> {
    while !text.is_empty() {
        let removes = text[0] == b'!';
        text = trim_start(&text[usize::from(removes)..]);
        let (word, colon) = first_pattern(text);
        text = trim_start(&text[word.len()..]);
        let pattern = match colon.map(|at| (&word[..at], &word[at + 1..])) {
            None if word.is_empty() => return Err(Problem::MissingPattern),
            None => Pattern { function: word, module: None },
            Some((function, command)) => match command.strip_prefix(b"mod:") {
                Some(module) if !module.is_empty() => {
                    Pattern { function: if function.is_empty() { b"*" } else { function }, module: Some(module) }
                }
                _ => return Err(Problem::UnknownCommand { command }),
            },
        };
        visit(if removes { Rule::Remove(list, pattern) } else { Rule::Add(list, pattern) });
    }
    Ok(())
}

/// The pattern that `text` starts with, and where its first lone `:` is.
///
/// Demangled names hold spaces: within brackets, and in `operator new` and its like, which so run to the line's end.
fn first_pattern(text: &[u8]) -> (&[u8], Option<usize>) {
    let (mut depth, mut colon, mut at, mut spaced) = (0u32, None, 0, false);
    while at < text.len() {
        if text[..at].ends_with(b"operator") && (at == 8 || b":*".contains(&text[at - 9])) {
            spaced |= text[at] == b' ';
            at += text[at..].iter().take_while(|byte| b"<>".contains(byte)).count();
        }
        match &text[at..] {
            [b':', b':', ..] | [b'-', b'>', ..] => at += 1,
            [b':', ..] if depth == 0 => colon = colon.or(Some(at)),
            [b'<' | b'(' | b'[' | b'{', ..] => depth += 1,
            [b'>' | b')' | b']' | b'}', ..] => depth = depth.saturating_sub(1),
            rest if depth == 0 && !spaced && blank_len(rest).is_some() => break,
            _ => {}
        }
        at += 1;
    }
    (&text[..at.min(text.len())], colon)
}

fn blank_len(text: &[u8]) -> Option<usize> {
    match text.first()? {
        byte if byte.is_ascii() => byte.is_ascii_whitespace().then_some(1),
        _ => BLANKS.iter().find(|blank| text.starts_with(blank)).map(|blank| blank.len()),
    }
}

fn trim_start(mut text: &[u8]) -> &[u8] {
    while let Some(len) = blank_len(text) {
        text = &text[len..];
    }
    text
}

fn trim_end(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii_end();
        match BLANKS.iter().find_map(|blank| text.strip_suffix(*blank)) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn rules(text: &str) -> Vec<Rule<'_>> {
        let mut rules = Vec::new();
        parse(text.as_bytes(), &mut |_, rule| rules.push(rule)).unwrap();
        rules
    }

    fn any_module(function: &str) -> Pattern<'_> {
        Pattern { function: function.as_bytes(), module: None }
    }

    #[test]
    fn a_demangled_name_is_one_pattern() {
        let names = [
            "json::Parser::*",
            "operator new[]",
            "operator==",
            "A::operator<<",
            "A::operator->",
            "A::operator unsigned int",
            "(anonymous namespace)::f",
            "std::map<int, int>::at",
            "<a::B as core::fmt::Debug>::fmt",
            "main::{closure#0}",
            "overwrite",
            "overwrite*",
            "overwrite::run",
        ];
        for name in names {
            assert_eq!(rules(name), [Rule::Add(List::Filter, any_module(name))], "{name}");
        }
    }

    #[test]
    fn lists_split_at_spaces() {
        let in_libz = Pattern { function: b"*", module: Some(b"libz*") };
        assert_eq!(
            rules("set_ftrace_notrace = A::operator< f<a, b> !g :mod:libz* # not this"),
            [
                Rule::Add(List::Notrace, any_module("A::operator<")),
                Rule::Add(List::Notrace, any_module("f<a, b>")),
                Rule::Remove(List::Notrace, any_module("g")),
                Rule::Add(List::Notrace, in_libz),
            ]
        );
    }

    #[test]
    fn files_as_editors_save_them_read_like_the_clean_one() {
        let clean = rules("current_tracer = function\nf*\n!fg\n");
        let saved = [
            "\u{feff}current_tracer = function\r\nf*\r\n!fg\r\n",
            "current_tracer=function\rf*\r!fg",
            "\n \n\tcurrent_tracer\t=  function \n\n  f*\t# why\n! fg  \n",
            "\u{feff}# first\ncurrent_tracer\u{a0}=\u{a0}function\u{a0}\nf*\u{200b}\n!fg",
        ];
        for text in saved {
            assert_eq!(rules(text), clean, "{text:?}");
        }
    }

    #[test]
    fn an_error_names_its_line_and_cause() {
        let rows = [
            ("f\r\n\r\ncurent_tracer = nop", "line 3: unknown setting 'curent_tracer'; did you mean current_tracer?"),
            ("current_tracer function", "line 1: a setting is written 'current_tracer = VALUE'"),
            ("tracing_on: 1", "line 1: a setting is written 'tracing_on = VALUE'"),
            ("tracing_on = yes", "line 1: tracing_on cannot be 'yes'; give 0 or 1"),
            ("\nmax_graph_depth = -1", "line 2: max_graph_depth cannot be '-1'; give a whole number from 0 to 4096"),
            ("buffer_size_kb = 0", "line 1: buffer_size_kb cannot be '0'; give a whole number from 1 to 67108864"),
            ("f:bogus", "line 1: unknown command ':bogus'; a pattern is GLOB or GLOB:mod:MODULE"),
            ("!", "line 1: '!' needs a pattern after it"),
            ("f\0", "line 1: this is not plain text; save the filter as UTF-8"),
        ];
        for (text, expected) in rows {
            assert_eq!(parse(text.as_bytes(), &mut |_, _| {}).unwrap_err().to_string(), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn any_text_gives_rules_or_an_error_within_it(
            text in "(operator|overwrite|:mod:|[-a*?!#=:<>()\\[\\]\\\\ \n\u{a0}]){0,24}"
        ) {
            let lines = text.lines().count() as u32;
            let result = parse(text.as_bytes(), &mut |line, rule| {
                assert!(line <= lines);
                if let Rule::Add(_, pattern) = rule {
                    assert!(super::super::glob::matches(pattern.function, pattern.function));
                }
            });
            prop_assert!(result.err().is_none_or(|error| error.line <= lines));
        }
    }
}
