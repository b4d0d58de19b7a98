//! What is run. Nothing is, unless this file or `jobs.txt` names it or its package.

use std::collections::HashSet;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

const JOBS: &str = include_str!("../jobs.txt");
/// Every program of these answers `--version` and `--help`, or rejects them, and does nothing else.
const PACKAGES: &str = "coreutils diffutils findutils binutils-x86-64-linux-gnu elfutils gettext gettext-base \
                        bsdextrautils groff-base xz-utils";
/// Its `--version` starts two more programs at once, whose lines come in either order.
const RACY: &str = "/usr/bin/groff";
/// What is said of `PACKAGES` holds for these programs of LLVM.
const LLVM_TOOLS: &str = "ar as bcanalyzer cat cov cxxdump cxxfilt cxxmap diff dis dwarfdump dwp extract link mc mca \
                          nm objcopy profdata rc size split strings symbolizer tblgen undname xray";
/// Parts of CPython's test suite that open no socket. The first few are part of `--quick`.
const PYTHON_TESTS: &str = "generators struct dict list set long float math unicode re exceptions descr gc weakref \
                            itertools functools sys_setprofile thread threading_local fork1 zlib bz2 ctypes decimal";
const QUICK_PYTHON_TESTS: usize = 2;
const PYTHON: &str = "/usr/bin/python3";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Job,
    Usage,
    Library,
    PythonTest,
}

/// One file to rewrite, and a bash line that uses it. The line finds the copy by the file's name.
pub struct Trial {
    pub name: String,
    pub kind: Kind,
    pub file: PathBuf,
    pub line: String,
}

#[derive(Default)]
pub struct Catalog {
    pub trials: Vec<Trial>,
    /// The programs and packages that are not installed.
    pub missing: Vec<String>,
}

pub fn read(quick: bool) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    catalog.add_python_tests(if quick { QUICK_PYTHON_TESTS } else { usize::MAX });
    for row in JOBS.lines().filter(|row| !row.is_empty() && !row.starts_with('#')) {
        let (program, line) = row.split_once(": ").with_context(|| format!("jobs.txt: no colon in {row}"))?;
        if !quick || program.starts_with('+') {
            catalog.add_job(&Path::new("/usr/bin").join(program.trim_start_matches("+ ")), line);
        }
    }
    if !quick {
        PACKAGES.split_whitespace().for_each(|package| catalog.add_package(package));
        LLVM_TOOLS.split_whitespace().for_each(|tool| catalog.add_usage(format!("/usr/bin/llvm-{tool}-14").as_ref()));
    }
    // A file counts once, under the first of its names.
    let mut seen = HashSet::new();
    catalog.trials.retain(|trial| trial.kind == Kind::PythonTest || seen.insert(trial.file.canonicalize().ok()));
    Ok(catalog)
}

impl Catalog {
    fn add(&mut self, kind: Kind, file: &Path, line: String) {
        if file.exists() {
            self.trials.push(Trial { name: name_of(file), kind, file: file.to_owned(), line });
        } else {
            self.missing.push(name_of(file));
        }
    }

    fn add_job(&mut self, program: &Path, line: &str) {
        self.add(Kind::Job, program, line.to_owned());
        for row in output_of(Command::new("ldd").arg(program)).unwrap_or_default().lines() {
            if let [_, "=>", library, _] = row.split_whitespace().collect::<Vec<_>>()[..] {
                self.add(Kind::Library, library.as_ref(), line.to_owned());
            }
        }
    }

    fn add_usage(&mut self, program: &Path) {
        // `env` passes over the shell's builtins.
        let line = "env NAME --version; echo $?; env NAME --help; echo $?".replace("NAME", &name_of(program));
        self.add(Kind::Usage, program, line);
    }

    fn add_package(&mut self, package: &str) {
        let Some(files) = output_of(Command::new("dpkg-query").args(["--listfiles", package])) else {
            return self.missing.push(package.to_owned());
        };
        let programs = files.lines().filter(|file| file.starts_with("/bin/") || file.starts_with("/usr/bin/"));
        let programs = programs.filter(|&file| file != RACY).map(Path::new);
        programs.filter(|file| is_ordinary_elf(file)).for_each(|file| self.add_usage(file));
    }

    fn add_python_tests(&mut self, most: usize) {
        if output_of(Command::new(PYTHON).args(["-I", "-B", "-c", "import test.test_struct"])).is_none() {
            return self.missing.push("CPython's test suite".to_owned());
        }
        for name in PYTHON_TESTS.split_whitespace().take(most).map(|part| format!("test_{part}")) {
            // The rest of the log holds times and addresses.
            let line = format!(
                "python3 -m test -v {name} > log 2>&1; status=$?; \
                 grep -aoE '^Ran [0-9]+ tests|^(OK|FAILED).*|^(FAIL|ERROR): .*' log && exit $status"
            );
            self.trials.push(Trial { name, kind: Kind::PythonTest, file: PYTHON.into(), line });
        }
    }
}

pub fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Not a script, and not set-user-ID or set-group-ID.
fn is_ordinary_elf(file: &Path) -> bool {
    let mut magic = [0; 4];
    let read = std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut magic).and(file.metadata()));
    read.is_ok_and(|metadata| magic == *b"\x7fELF" && metadata.permissions().mode() & 0o6000 == 0)
}

fn output_of(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}
