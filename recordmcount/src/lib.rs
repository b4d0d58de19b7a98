//! Finds the trace sites that a compiler left in an ELF file.
//!
//! [`scan`] reads any ELF file or archive, and changes nothing.
//!
//! ```
//! let program = std::fs::read(std::env::current_exe()?)?;
//! for function in recordmcount::scan(&program)?.functions {
//!     match function.site {
//!         Ok(site) => println!("{:#x} {} {}", site.address, site.kind.name(), function.name),
//!         Err(reason) => println!("{}: {reason}", function.name),
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arch;
mod elf;
mod error;
mod function;
mod names;
mod replace;
mod scan;

pub use error::{Error, Skip};
pub use function::{Edit, Function, LinkAddr, Scan, Site};
pub use replace::replace_file;

/// What becomes of the compiler's calls and NOPs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    /// Each call, and each run of one-byte NOPs, becomes one NOP.
    Nop,
    /// The code stays as it is.
    Keep,
}

/// The functions of a linked file, an object or an archive, and their sites.
///
/// Objects have no addresses yet, so their code sections are numbered as if laid end to end from 0.
pub fn scan(data: &[u8]) -> Result<Scan, Error> {
    let elf = elf::Elf::parse(data)?;
    scan::scan(&scan::Image::new(&elf, LinkAddr(0))?, Calls::Nop)
}
