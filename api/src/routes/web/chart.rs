//! A size over time, as a step chart from zero. It stretches, so its words are outside the drawing.

use cullet_fragments::Size;
use maud::{Markup, html};

use super::text::{moment, time};

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;
/// The share of the width that the times span. The rest shows the latest size.
const SPAN: f64 = 0.94;

/// `sizes` are in order of time, `measure` picks what to draw and `spell` words it.
pub(super) fn chart(
    title: &str,
    sizes: &[Size],
    measure: fn(&Size) -> u64,
    spell: fn(u64) -> String,
) -> Markup {
    let (Some(first), Some(last)) = (sizes.first(), sizes.last()) else { return html! {} };
    let highest = sizes.iter().map(measure).max().unwrap_or(0);
    let duration = last.at.since(first.at).as_secs_f64().max(f64::MIN_POSITIVE);
    let x =
        |size: &Size| (size.at.since(first.at).as_secs_f64() / duration).min(1.0) * WIDTH * SPAN;
    let y = |size: &Size| HEIGHT * (1.0 - 0.97 * measure(size) as f64 / highest.max(1) as f64);
    let steps: String =
        sizes.iter().map(|size| format!("H{:.1}V{:.1}", x(size), y(size))).collect();
    let outline = format!("M0 {:.1}{steps}H{WIDTH}", y(first));
    let (was, now) = (spell(measure(first)), spell(measure(last)));
    let ends = sizes.iter().skip(1).map(x).chain([WIDTH]);
    html! {
        figure.card.chart {
            h2 { (title) }
            p.headline {
                strong { (now) }
                @if was != now { span.note { " from " (was) } }
                @if highest > measure(first).max(measure(last)) { span.note { " (at most " (spell(highest)) ")" } }
            }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                aria-label={ (title) " over time: from " (was) " to " (now) } {
                path.area d={ (outline) "V" (HEIGHT) "H0Z" } {}
                path.outline d=(outline) {}
                @for (size, end) in sizes.iter().zip(ends) {
                    rect x=(format!("{:.1}", x(size))) width=(format!("{:.1}", (end - x(size)).max(0.0))) height=(HEIGHT) {
                        title { (spell(measure(size))) " at " (moment(size.at)) }
                    }
                }
            }
            figcaption.note { (time(first.at)) @if sizes.len() > 1 { (time(last.at)) } }
        }
    }
}
