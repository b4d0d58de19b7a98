//! A program and two libraries in one trace.

use crate::{Folder, SITES};

/// Not the `NAME@plt`.
const OWN: &str = "main\nown_*\nouter_*[!t]\ninner_*[!t]\n";
const WHOLE: &str = "main{ outer_call{ inner_call{ own_back } } outer_tail{ inner_tail{ own_back } } \
                     own_catch{ outer_guard{ inner_throw{ } outer_leave } } own_back }";

fn chain(flags: &str) -> Folder {
    Folder::build(&format!(
        "cxx() {{ g++ -O2 {flags} -fPIC -L. -Wl,-rpath,'$ORIGIN' \"$@\"; }}
         cxx -shared $S/inner.cc -o libinner.so; cxx -shared $S/outer.cc -linner -o libouter.so
         cxx $S/chain.cc -louter -o chain"
    ))
}

#[test]
fn modules_nest_under_every_filter_and_tracer() {
    let graphs = [
        ("", WHOLE),
        (
            "set_graph_function = outer_call outer_tail",
            "outer_call{ inner_call{ own_back } } outer_tail{ inner_tail{ own_back } }",
        ),
        ("set_graph_function = own_catch", "own_catch{ outer_guard{ inner_throw{ } outer_leave } }"),
        ("set_graph_function = inner_call", "inner_call{ own_back }"),
        ("max_graph_depth = 2", "main{ outer_call outer_tail own_catch own_back }"),
        ("set_graph_function = outer_call\nmax_graph_depth = 2", "outer_call{ inner_call }"),
        ("!*:mod:libouter*\n!*:mod:chain", "inner_call inner_tail inner_throw{"),
        (
            "set_ftrace_filter =\nown_back:mod:chain\n*_call:mod:lib*er.so",
            "outer_call{ inner_call{ own_back } } own_back own_back",
        ),
    ];
    let counts = "inner_call=1 inner_tail=1 inner_throw=1 main=1 outer_call=1 outer_guard=1 outer_leave=1 outer_tail=1 \
                  own_back=3 own_catch=1";
    for (flags, all) in SITES {
        let folder = chain(flags);
        let expected = folder.run("./chain");
        folder.ok(&format!("for file in chain lib*.so; do elftrace rewrite {all} $file || exit; done"));
        assert_eq!(folder.run("./chain"), expected, "{all}");
        for (filter, outline) in graphs {
            assert_eq!(folder.alone(&format!("{OWN}{filter}"), "./chain"), expected, "{all} {filter}");
            assert_eq!(folder.outline(), outline, "{all} {filter}");
        }
        for tracer in ["function_graph", "profile", "function", "nop"] {
            let (filter, counts) =
                (format!("{OWN}current_tracer = {tracer}"), if tracer == "nop" { "" } else { counts });
            assert_eq!(
                (folder.alone(&filter, "./chain"), folder.calls().as_str()),
                (expected.clone(), counts),
                "{all}"
            );
            assert_eq!(folder.recording("elftrace record -f filter ./chain"), expected, "{all} {tracer}");
            assert_eq!(folder.calls(), counts, "{all} {tracer}");
            assert_eq!(folder.alone(&format!("current_tracer = {tracer}"), "./chain"), expected, "{all} {tracer}");
        }
        folder.alone("current_tracer = function\n*_call\nown_back", "./chain");
        let callers = "outer_call<main inner_call<outer_call own_back<inner_call own_back<main own_back<main";
        assert_eq!(folder.callers(), callers, "{all}");
    }
}

#[test]
fn any_of_the_modules_may_be_the_rewritten_ones() {
    let rows = [
        ("--lib 'lib*er.so'", "outer_call{ inner_call{ own_back } } own_back own_back"),
        ("--lib libinner.so", "inner_call{ own_back } own_back own_back"),
        ("--lib libouter.so --lib libinner.so --as-is", "outer_call{ inner_call }"),
        ("--lib libouter.so --as-is", "outer_call"),
    ];
    for (flags, _) in SITES {
        let folder = chain(flags);
        let (expected, files) = (folder.run("./chain"), folder.ok("cksum chain *.so"));
        for (options, outline) in rows {
            // Only `*_call` and `*_back`.
            let line = format!("elftrace record {options} -F '*_[cb]a[lc][lk]' ./chain");
            assert_eq!(folder.recording(&line), expected, "{flags} {options}");
            assert_eq!(folder.outline(), outline, "{flags} {options}");
        }
        assert_eq!(folder.ok("cksum chain *.so"), files);
    }
}
