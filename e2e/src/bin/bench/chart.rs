//! The ratios as an SVG bar chart.

use crate::report::Goal;

const ROW: usize = 26;
const LABELS: f64 = 380.0;
const BARS: f64 = 340.0;

pub fn draw(goals: &[Goal]) -> String {
    let scale = BARS / goals.iter().map(|goal| goal.ratio.max(goal.goal)).fold(1.0, f64::max);
    let row = |(at, Goal { label, ratio, goal }): (usize, &Goal)| {
        let (top, width, mark) = (ROW * (at + 1) + 8, ratio * scale, goal * scale);
        let colour = if ratio >= goal { "#2b6cb0" } else { "#c05621" };
        format!(
            r#"<g transform="translate({LABELS} {top})"><text x="-8" y="13" text-anchor="end">{label}</text><rect width="{width:.0}" height="18" fill="{colour}"/><path d="M{mark:.0} -2v22" stroke="black" stroke-width="2"/><text x="{:.0}" y="13">{ratio:.2}x</text></g>
"#,
            width.max(mark) + 6.0
        )
    };
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="{LABELS}" y="20">Ratio of speeds. The black mark is the goal.</text>
{}</svg>
"#,
        ROW * (goals.len() + 1) + 12,
        String::from_iter(goals.iter().enumerate().map(row))
    )
}
