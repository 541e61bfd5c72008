//! The ratios as an SVG bar chart.

use crate::report::Goal;

const ROW_HEIGHT: usize = 26;
const LABELS_WIDTH: f64 = 380.0;
const BARS_WIDTH: f64 = 340.0;

pub fn draw(goals: &[Goal]) -> String {
    let scale = BARS_WIDTH / goals.iter().map(|goal| goal.ratio.max(goal.goal)).fold(1.0, f64::max);
    let rows = goals.iter().enumerate().map(|(index, goal)| draw_row(index, goal, scale));
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="{LABELS_WIDTH}" y="20">Ratio of speeds. The black mark is the goal.</text>
{}</svg>
"#,
        ROW_HEIGHT * (goals.len() + 1) + 12,
        String::from_iter(rows)
    )
}

fn draw_row(index: usize, Goal { label, ratio, goal }: &Goal, scale: f64) -> String {
    let top = ROW_HEIGHT * (index + 1) + 8;
    let width = ratio * scale;
    let mark = goal * scale;
    let colour = if ratio >= goal { "#2b6cb0" } else { "#c05621" };
    format!(
        r#"<g transform="translate({LABELS_WIDTH} {top})"><text x="-8" y="13" text-anchor="end">{label}</text><rect width="{width:.0}" height="18" fill="{colour}"/><path d="M{mark:.0} -2v22" stroke="black" stroke-width="2"/><text x="{:.0}" y="13">{ratio:.2}x</text></g>
"#,
        width.max(mark) + 6.0
    )
}
