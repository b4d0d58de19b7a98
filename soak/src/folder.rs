//! The scratch folder of one trial, and the ways to run its line there.
//!
//! `plain/` and `traced/` each hold a copy of the file. `bin` points to one of them, and `work/` is made anew, so that
//! every run sees the same paths and the same inputs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use anyhow::Result;

use crate::catalog::{Kind, Trial, name_of};

const SECONDS: &str = "600";
const FILE_LIMIT: &str = "--fsize=2147483648";
const SAMPLE_C: &str = "int printf(const char *, ...);
static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
double dot(const double *a, const double *b, int n) { double s = 0; while (n--) s += a[n] * b[n]; return s; }
int pick(int n) { switch (n) { case 1: return fib(9); case 2: return printf(\"two\"); case 5: return n / 3; } return 0; }
";
const SAMPLE_JSON: &str = r#"{"name": "sample", "values": [1, 2.5, 30, {"deep": [null, true, 144]}]}"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Untraced,
    Alone,
    Recorded,
}

#[derive(PartialEq, Eq)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub struct Folder<'a> {
    root: tempfile::TempDir,
    elftrace: &'a Path,
}

impl<'a> Folder<'a> {
    pub fn new(trial: &Trial, elftrace: &'a Path) -> Result<Self> {
        let folder = Self { root: tempfile::Builder::new().prefix("elftrace-soak-").tempdir()?, elftrace };
        fs::create_dir(folder.path("plain"))?;
        fs::create_dir(folder.path("traced"))?;
        fs::copy(&trial.file, folder.path("plain").join(name_of(&trial.file)))?;
        let search = if trial.kind == Kind::Library { "LD_LIBRARY_PATH=$PWD/bin" } else { "PATH=$PWD/bin:$PATH" };
        let start = format!("#!/bin/bash\nset -o pipefail\nexec > stdout 2> stderr\nexport {search}\ncd work");
        fs::write(folder.path("job"), format!("{start}\n{}\n", trial.line))?;
        fs::set_permissions(folder.path("job"), fs::Permissions::from_mode(0o755))?;
        Ok(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Leaves the folder for a person to look at.
    pub fn keep(self) -> PathBuf {
        self.root.keep()
    }

    /// A command with limits, no input and an environment of its own.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("timeout");
        command.args(["-s", "KILL", SECONDS, "prlimit", "--core=0", FILE_LIMIT]).arg(program);
        command.current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.envs([("PATH", "/usr/bin:/bin"), ("LANG", "C.UTF-8"), ("TZ", "UTC"), ("SHELL", "/bin/sh")]);
        command.envs([("PYTHONDONTWRITEBYTECODE", "1"), ("PYTHONHASHSEED", "0"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        command.envs(["HOME", "TMPDIR"].map(|name| (name, self.path("work"))));
        for role in ["AUTHOR", "COMMITTER"] {
            let identity = [("NAME", "A"), ("EMAIL", "a@example.invalid"), ("DATE", "2001-02-03T04:05:06Z")];
            command.envs(identity.map(|(key, value)| (format!("GIT_{role}_{key}"), value)));
        }
        command
    }

    pub fn elftrace(&self, arguments: &[&str]) -> Result<Output> {
        Ok(self.command(self.elftrace).args(arguments).output()?)
    }

    /// A traced run leaves `elftrace.data`.
    pub fn run(&self, way: Way) -> Result<Outcome> {
        self.reset(if way == Way::Untraced { "plain" } else { "traced" })?;
        let Output { status, .. } = match way {
            Way::Untraced => self.command("./job".as_ref()).output()?,
            Way::Alone => {
                let variables = [("ELFTRACE_FILTER", "/dev/null".into()), ("ELFTRACE_OUT", self.path("elftrace.data"))];
                self.command("./job".as_ref()).envs(variables).output()?
            }
            Way::Recorded => self.elftrace(&["record", "--size-limit", "64M", "./job"])?,
        };
        Ok(Outcome { status, stdout: fs::read(self.path("stdout"))?, stderr: fs::read(self.path("stderr"))? })
    }

    fn reset(&self, copies: &str) -> Result<()> {
        for name in ["bin", "work", "elftrace.data", "stdout", "stderr"] {
            let path = self.path(name);
            match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path)?,
                Ok(_) => fs::remove_file(path)?,
                Err(_) => {}
            }
        }
        symlink(copies, self.path("bin"))?;
        fs::create_dir(self.path("work"))?;
        let words = ["alpha", "beta", "gamma", "delta", "epsilon", "letter", "coffee"];
        let text = (0..1000).map(|n| format!("{} {} {}{n}\n", words[n % 7], n * n % 997, words[n * n % 5])).collect();
        let numbers = (1..=1000).map(|n| format!("{}\n", n * 7919 % 10007)).collect();
        let inputs: [(_, String); _] =
            [("text", text), ("numbers", numbers), ("sample.c", SAMPLE_C.into()), ("sample.json", SAMPLE_JSON.into())];
        Ok(inputs.iter().try_for_each(|(name, content)| fs::write(self.path("work").join(name), content))?)
    }
}
