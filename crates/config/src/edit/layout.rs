//! Keeps comments with what they describe, while TOML lists and tables are rearranged.

use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{Array, Decor, DocumentMut, RawString, Table, Value};

const INDENT: &str = "  ";

/// An element of a list that has one element on each line.
#[derive(Clone)]
struct Line {
    /// The whole lines before the element.
    above: String,
    indent: String,
    value: Value,
    /// The rest of the line after the element's comma.
    trailing: String,
}

/// Leaves `list` with the elements at the indices in `order`, and then `extra`.
///
/// The parser attaches a comment after a comma to the next element, so this function reassigns
/// comments.
pub(super) fn arrange(list: &mut Array, order: &[usize], extra: Option<Value>) {
    let mut gaps = vec![String::new()];
    for value in list.iter() {
        gaps.last_mut().into_iter().for_each(|gap| gap.push_str(prefix(value.decor())));
        gaps.push(raw(value.decor().suffix()).to_owned());
    }
    gaps.last_mut().into_iter().for_each(|gap| gap.push_str(raw(Some(list.trailing()))));
    if !list.is_empty() && !gaps.iter().any(|gap| gap.contains('\n')) {
        *list = order.iter().filter_map(|&index| list.get(index).cloned()).chain(extra).collect();
        return list.fmt();
    }

    let gaps: Vec<_> = gaps.iter().map(|gap| split(gap)).collect();
    let line = |(index, value): (usize, &Value)| Line {
        above: gaps[index].1.to_owned(),
        indent: gaps[index].2.unwrap_or(INDENT).to_owned(),
        value: value.clone(),
        trailing: gaps[index + 1].0.to_owned(),
    };
    let mut lines: Vec<Line> = list.iter().enumerate().map(line).collect();
    let (_, below, closing_indent) = gaps[lines.len()];
    let mut below = below.to_owned();
    // The lines above a dropped element may be other elements, commented out.
    for index in (0..lines.len()).filter(|index| !order.contains(index)) {
        let above = std::mem::take(&mut lines[index].above);
        lines.get_mut(index + 1).map_or(&mut below, |next| &mut next.above).insert_str(0, &above);
    }
    let indent = lines.last().map_or(INDENT, |line| &line.indent).to_owned();
    let extra =
        extra.map(|value| Line { above: String::new(), indent, value, trailing: String::new() });

    list.clear();
    let mut trailing = gaps[0].0.to_owned();
    for line in order.iter().map(|&index| lines[index].clone()).chain(extra) {
        let before = format!("{trailing}\n{}{}", line.above, line.indent);
        list.push_formatted(line.value.decorated(before, ""));
        trailing = line.trailing;
    }
    list.set_trailing(format!("{trailing}\n{below}{}", closing_indent.unwrap_or_default()));
    list.set_trailing_comma(!list.is_empty());
}

/// The space between two elements: the end of one's line, whole lines, and the other's indent.
fn split(gap: &str) -> (&str, &str, Option<&str>) {
    let Some((trailing, rest)) = gap.split_once('\n') else { return ("", "", None) };
    let (lines, indent) = rest.split_at(rest.rfind('\n').map_or(0, |end| end + 1));
    (trailing.trim_end(), lines, Some(indent))
}

/// Puts `comments` before the first header that follows `position`, or else at the end.
pub(super) fn keep_comments(document: &mut DocumentMut, comments: &str, position: Option<isize>) {
    if !comments.contains('#') {
        return;
    }
    let mut next = None;
    each_header(document, |table| {
        if table.position() > position && (next.is_none() || table.position() < next) {
            next = table.position();
        }
    });
    if next.is_none() {
        return document.set_trailing(format!("{comments}{}", raw(Some(document.trailing()))));
    }
    each_header(document, |table| {
        if table.position() == next {
            let joined = format!("{comments}{}", prefix(table.decor()));
            table.decor_mut().set_prefix(joined);
        }
    });
}

/// The comments around `table`'s headers and entries, one to a line.
pub(super) fn comments(table: &Table) -> String {
    let around = |decor: &Decor| {
        let lines = prefix(decor).lines().chain([raw(decor.suffix())]).map(str::trim);
        lines.filter(|line| line.starts_with('#')).flat_map(|line| [line, "\n"]).collect::<String>()
    };
    let mut found = around(table.decor());
    for (name, item) in table {
        found.extend(table.key(name).map(|key| around(key.leaf_decor())));
        found.extend(item.as_value().map(|value| around(value.decor())));
        found.extend(item.as_array_of_tables().into_iter().flatten().map(comments));
    }
    found
}

/// The comments and blank lines before an item.
pub(super) fn prefix(decor: &Decor) -> &str {
    raw(decor.prefix())
}

pub(super) fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

fn each_header(document: &mut DocumentMut, visit: impl FnMut(&mut Table)) {
    struct Headers<F>(F);

    impl<F: FnMut(&mut Table)> VisitMut for Headers<F> {
        fn visit_table_mut(&mut self, table: &mut Table) {
            if !table.is_implicit() && !table.is_dotted() {
                self.0(table);
            }
            visit_mut::visit_table_mut(self, table);
        }
    }

    visit_mut::visit_table_mut(&mut Headers(visit), document.as_table_mut());
}
