//! The flame graph of a range: time by chain of callers, down to what is wide enough to see.

use crate::IsWanted;
use elftrace_analysis::{Bounds, Call, Error, Function, Place, Trace, Visitor, What};
use rustc_hash::FxHashMap;

/// Chains that are kept apart. The calls of any more count as their caller's own time.
const MAX_CHAINS: usize = 200_000;
const MAX_DEPTH: u32 = 256;
/// The widest frames are sent.
const MAX_FRAMES: usize = 20_000;

const ROOT: u32 = 0;
const LEFT_OUT: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Frame {
    pub function: Function,
    /// An earlier frame. The first is the root, which stands for all.
    pub parent: u32,
    pub calls: u64,
    /// With the frames inside it: ticks, or calls where there are no times.
    pub weight: u64,
    depth: u32,
    /// The frame that was last entered from this one, which spares most calls the hash table.
    last_child: u32,
}

pub struct Flame {
    pub frames: Vec<Frame>,
    /// Some chains were too deep or too many.
    pub is_cut: bool,
}

struct Chains<'a> {
    flame: Flame,
    by_caller: FxHashMap<(u32, Function), u32>,
    /// Whether calls weigh their time.
    is_timed: bool,
    is_wanted: IsWanted<'a>,
}

/// A call's frame, and the one that gets its time: the same, or else that of the nearest caller that has one.
#[derive(Clone, Copy, Default)]
struct Link {
    frame: u32,
    payer: u32,
}

impl Chains<'_> {
    #[inline(always)]
    fn link(&mut self, function: Function, parent: Option<&mut Call<Link>>) -> Link {
        let outer = parent.map_or(Link::default(), |parent| parent.data);
        let Some(caller) = self.flame.frames.get(outer.frame as usize) else { return outer };
        let frame = match caller.last_child {
            last if last != ROOT && self.flame.frames[last as usize].function == function => last,
            _ => self.look_up(outer.frame, function),
        };
        Link { frame, payer: if frame == LEFT_OUT { outer.payer } else { frame } }
    }

    fn look_up(&mut self, parent: u32, function: Function) -> u32 {
        let frames = &mut self.flame.frames;
        let depth = frames[parent as usize].depth + 1;
        let frame = match self.by_caller.get(&(parent, function)) {
            Some(&frame) => frame,
            None if frames.len() >= MAX_CHAINS || depth > MAX_DEPTH => {
                self.flame.is_cut = true;
                return LEFT_OUT;
            }
            None => {
                self.by_caller.insert((parent, function), frames.len() as u32);
                frames.push(Frame { function, parent, calls: 0, weight: 0, depth, last_child: ROOT });
                frames.len() as u32 - 1
            }
        };
        frames[parent as usize].last_child = frame;
        frame
    }

    #[inline(always)]
    fn count(&mut self, link: Link) {
        if let Some(frame) = self.flame.frames.get_mut(link.frame as usize) {
            frame.calls += 1;
        }
        if !self.is_timed {
            self.flame.frames[link.payer as usize].weight += 1;
        }
    }

    #[inline(always)]
    fn pay(&mut self, call: &Call<Link>) {
        if self.is_timed && call.start.is_some() {
            let weight = &mut self.flame.frames[call.data.payer as usize].weight;
            *weight = weight.saturating_add(call.own_ticks);
        }
    }
}

impl Visitor for Chains<'_> {
    type Data = Link;

    #[inline(always)]
    fn enter(&mut self, _: Place, call: &mut Call<Link>, parent: Option<&mut Call<Link>>) {
        call.data = self.link(call.function, parent);
        self.count(call.data);
    }

    fn resume(&mut self, _: Place, call: &mut Call<Link>, parent: Option<&mut Call<Link>>) {
        call.data = self.link(call.function, parent);
    }

    #[inline(always)]
    fn exit(&mut self, _: Place, call: &mut Call<Link>, _: Option<&mut Call<Link>>) {
        self.pay(call);
    }

    fn lose_track(&mut self, _: Place, call: &mut Call<Link>, _: Option<&mut Call<Link>>) {
        self.pay(call);
    }

    #[inline(always)]
    fn event(&mut self, _: Place, what: &What, inside: Option<&mut Call<Link>>) {
        if let What::Call { function, .. } = *what {
            let link = self.link(function, inside);
            self.count(link);
        }
    }

    fn goes_on(&mut self) -> bool {
        (self.is_wanted)()
    }
}

impl Flame {
    pub fn of(trace: &Trace, bounds: &Bounds, is_timed: bool, is_wanted: IsWanted) -> Result<Self, Error> {
        let root = Frame { function: Function::UNKNOWN, parent: ROOT, calls: 0, weight: 0, depth: 0, last_child: ROOT };
        let flame = Self { frames: vec![root], is_cut: false };
        let mut chains = Chains { flame, by_caller: FxHashMap::default(), is_timed, is_wanted };
        trace.walk(bounds, &mut chains)?;
        let mut flame = chains.flame;
        for index in (1..flame.frames.len()).rev() {
            let Frame { parent, weight, .. } = flame.frames[index];
            let total = &mut flame.frames[parent as usize].weight;
            *total = total.saturating_add(weight);
        }
        flame.keep_widest();
        Ok(flame)
    }

    /// A frame is no wider than its parent, so what is kept is still a tree.
    fn keep_widest(&mut self) {
        let mut weights: Vec<_> = self.frames.iter().map(|frame| !frame.weight).collect();
        let too_narrow = if weights.len() > MAX_FRAMES { !*weights.select_nth_unstable(MAX_FRAMES).1 } else { 0 };
        let (mut numbers, mut kept) = (Vec::with_capacity(weights.len()), 0);
        self.frames.retain_mut(|frame| {
            numbers.push(kept);
            frame.parent = numbers[frame.parent as usize];
            let stays = kept == ROOT || frame.weight > too_narrow;
            kept += u32::from(stays);
            stays
        });
    }
}
