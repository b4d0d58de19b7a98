//! `show --stack`: what the stack tracer found.

use crate::image::Image;
use crate::{Error, Trace};
use elftrace_format::stack::{Body, Deepest};
use std::io::Write;
use zerocopy::FromBytes;

/// Prints the deepest stack of all processes.
pub fn show_deepest_stack(trace: &Trace, out: &mut dyn Write) -> Result<(), Error> {
    let bodies = trace.deepest_stacks.iter().filter_map(|body| Body::read_from_prefix(body).ok());
    let deepest = bodies.filter_map(|(body, _)| Deepest::latest(&body).copied()).max_by_key(|deepest| deepest.depth);
    let rows = deepest.map(|deepest| rows(trace, &deepest)).unwrap_or_default();
    let mut text = format!("        Depth    Size   Location    ({} entries)\n", rows.len());
    text += "        -----    ----   --------\n";
    for (index, (depth, location)) in rows.iter().enumerate() {
        let size = depth.saturating_sub(rows.get(index + 1).map_or(0, |&(outer, _)| outer));
        text += &format!("{index:3}) {depth:8}   {size:5}   {location}\n");
    }
    if rows.is_empty() {
        text += "# No stack was kept. Trace with stack_tracer_enabled = 1, and a stack_max_size that is passed.\n";
    }
    out.write_all(text.as_bytes()).map_err(Error::Output)
}

/// The depth and the location of each frame, innermost first.
fn rows(trace: &Trace, deepest: &Deepest) -> Vec<(u32, String)> {
    let image = trace.symbols.images.get(&deepest.image);
    let entered = trace.symbols.name(Image::site(image, deepest.site).function);
    let size = image.and_then(|image| image.function_size(deepest.site)).unwrap_or(0);
    let callers = deepest.frames().iter().map(|frame| {
        let address = frame.return_address;
        let location = match image.and_then(|image| image.locate(address, deepest.site)) {
            Some((function, offset, size)) => format!("{}+{offset:#x}/{size:#x}", trace.symbols.name(function)),
            None => format!("{address:#x}"),
        };
        (frame.depth, location)
    });
    std::iter::once((deepest.depth, format!("{entered}+0x0/{size:#x}"))).chain(callers).collect()
}
