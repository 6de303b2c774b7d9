//! A message as running text, for the platforms that have no layout of their own.

use crate::message::{Link, Message, NAME, TEXT, VALUE};
use crate::text::{Escape, Room};

pub(super) struct Span<'a> {
    /// What the reader sees.
    pub text: String,
    pub is_bold: bool,
    pub link: Option<&'a str>,
}

struct Flow<'a> {
    spans: Vec<Span<'a>>,
    escape: Escape,
}

impl<'a> Flow<'a> {
    /// Adds `text` after `gap`, unless it is empty or the room has run out.
    fn add(&mut self, room: &mut Room, gap: &str, (text, most): (&str, usize), is_bold: bool, link: &'a Option<Link>) {
        if text.is_empty() || room.0 <= gap.len() || !room.claim(gap) {
            return;
        }
        self.spans.extend((!gap.is_empty()).then(|| Span { text: gap.into(), is_bold: false, link: None }));
        let (text, link) = (room.take(text, most, self.escape), link.as_ref().map(|link| &*link.url));
        self.spans.push(Span { text, is_bold, link });
    }
}

/// Spans whose texts together fit `room`. The short parts are served first, so that long ones cannot crowd them out.
pub(super) fn spans(message: &Message, mut room: Room, escape: Escape) -> Vec<Span<'_>> {
    let [mut head, mut lines, mut fields, mut foot] = [(); 4].map(|()| Flow { spans: Vec::new(), escape });
    head.add(&mut room, "", (&message.title, NAME), true, &message.link);
    if let Some(author) = &message.author {
        head.add(&mut room, "\nby ", (&author.name, NAME), false, &author.link);
    }
    foot.add(&mut room, "\n", (&message.footer, NAME), false, &None);
    room.keeping(message.share_of_lines(room.0), |room| {
        let mut follows_inline = false;
        for field in &message.fields {
            let gap = if follows_inline && field.is_inline { " · " } else { "\n" };
            fields.add(room, gap, (&field.name, NAME), true, &None);
            fields.add(room, ": ", (&field.value, VALUE), false, &None);
            follows_inline = field.is_inline;
        }
    });
    for line in &message.lines {
        lines.add(&mut room, "\n", (&line.label, NAME), false, &line.link);
        lines.add(&mut room, if line.label.is_empty() { "\n" } else { " " }, (&line.text, TEXT), false, &None);
    }
    [head, lines, fields, foot].into_iter().flat_map(|flow| flow.spans).collect()
}
