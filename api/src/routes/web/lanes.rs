//! Draws a tree beside a list of its nodes, children first: each line of descent keeps to a lane
//! until it meets its parent. The trunk has the first lane.

use maud::{Markup, html};

/// Further branches share the last lane.
const MAX_LANES: usize = 8;
const LANE_WIDTH: usize = 18;

/// One node's piece of the drawing.
#[derive(Debug, PartialEq)]
pub(super) struct Step {
    lane: usize,
    /// The lanes of its children.
    joining: Vec<usize>,
    passing: Vec<usize>,
    has_parent: bool,
}

#[derive(Default)]
pub(super) struct Lanes<'a> {
    /// The node that each lane leads down to.
    bound_for: Vec<Option<&'a str>>,
}

impl<'a> Lanes<'a> {
    pub fn step(&mut self, node: &str, parent: Option<&'a str>, is_trunk: bool) -> Step {
        let lanes = &mut self.bound_for;
        let busy = (0..lanes.len()).filter(|&lane| lanes[lane].is_some());
        let (joining, passing): (Vec<_>, Vec<_>) =
            busy.partition(|&lane| lanes[lane] == Some(node));
        let free = || (1..).find(|lane| !passing.contains(lane)).unwrap_or(1);
        let lane = if is_trunk { 0 } else { joining.first().copied().unwrap_or_else(free) };
        joining.iter().for_each(|&lane| lanes[lane] = None);
        lanes.resize(lanes.len().max(lane + 1), None);
        lanes[lane] = parent;
        Step { lane, joining, passing, has_parent: parent.is_some() }
    }

    /// It stretches to its item's height. Call it once every step is taken, for one width.
    pub fn draw(&self, step: &Step) -> Markup {
        let x = |lane: usize| lane.min(MAX_LANES - 1) * LANE_WIDTH + LANE_WIDTH / 2;
        let (width, own) = (self.bound_for.len().min(MAX_LANES) * LANE_WIDTH, x(step.lane));
        html! {
            svg width=(width) viewBox={ "0 0 " (width) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                @for &lane in step.passing.iter().take(MAX_LANES) {
                    path.trunk[lane == 0] d={ "M" (x(lane)) " 0V100" } {}
                }
                @for &lane in step.joining.iter().take(MAX_LANES) {
                    path.trunk[lane == 0] d={ "M" (x(lane)) " 0Q" (x(lane)) " 32 " (own) " 32" } {}
                }
                @if step.has_parent { path.trunk[step.lane == 0] d={ "M" (own) " 32V100" } {} }
                path.dot.trunk[step.lane == 0] d={ "M" (own) " 32h.01" } {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_keeps_its_lane_until_its_parent_and_then_frees_it() {
        let mut lanes = Lanes::default();
        let nodes = [
            ("x", "b", false),
            ("c", "b", true),
            ("y", "a", false),
            ("b", "a", true),
            ("z", "a", false),
        ];
        let steps = nodes.map(|(node, parent, is_trunk)| lanes.step(node, Some(parent), is_trunk));
        assert_eq!(steps.each_ref().map(|step| step.lane), [1, 0, 2, 0, 1]);
        assert_eq!((&steps[3].joining[..], &steps[3].passing[..]), (&[0, 1][..], &[2][..]));
        let root = Step { lane: 0, joining: vec![0, 1, 2], passing: Vec::new(), has_parent: false };
        assert_eq!(lanes.step("a", None, true), root);
    }
}
