//! What a script has beside the hooks, and what it does not.

use serde_json::json;

use crate::bed::run;

#[test]
fn nothing_is_global_but_ecmascript_and_the_hooks() {
    let names = run(
        "return Object.getOwnPropertyNames(globalThis).filter((name) => /^[a-z]|DOM|Intl/.test(name)).sort()",
    );
    let expected = "agent args budget clearTimeout console contract decodeURI decodeURIComponent encodeURI encodeURIComponent \
        escape eval globalThis isFinite isNaN log parallel parseFloat parseInt phase pipeline setTimeout undefined \
        unescape workflow";
    assert_eq!(names.result(), json!(expected.split(' ').collect::<Vec<_>>()));
}

#[test]
fn every_way_to_the_clock_or_to_new_code_throws() {
    let ways = [
        "Date.now()",
        "Date(0)",
        "new Date()",
        "new (new Date(0).constructor)()",
        "new (class extends Date {})()",
        "Reflect.construct(Date, [])",
        "Math.random()",
        "eval('1')",
        "(0, eval)('1')",
        "Function('')",
        "({}).constructor.constructor('')",
        "(async () => {}).constructor('')",
        "new (function* () {}).constructor('')",
        "(async function* () {}).constructor('')",
        "Reflect.construct(Function, [''])",
    ];
    for way in ways {
        let fault = run(&format!("return {way}")).fault();
        assert!(
            fault.message.starts_with("t.js:2:") && fault.message.contains("a workflow"),
            "{way}: {fault}"
        );
    }
}

#[test]
fn dates_and_functions_otherwise_work() {
    let run = run("function check(n) { const m = n; if (m) { throw 'no' } return m }
        return [new Date(Date.UTC(2024, 1, 29)), new Date('2024-01-01') instanceof Date, check instanceof Function,
            (async () => {}).constructor.name, String(check), new Error('m').stack.split(/:\\d+\\)/)[0]]");
    let stack = "Error: m\n    at <anonymous> (t.js:4";
    let source = "function check(n) { const m = n; if (m) { throw 'no' } return m }";
    assert_eq!(
        run.result(),
        json!(["2024-02-29T00:00:00.000Z", true, true, "AsyncFunction", source, stack])
    );
}

#[test]
fn numbers_group() {
    let run = run("const show = (number, options) => number.toLocaleString('en-US', options)
        return [(1234567.5).toLocaleString(), show(1234567.8915), show(-1000), show(999), show(1e21), show(1e-7), show(10n ** 6n), show(NaN),
            show(1.005, { maximumFractionDigits: 2 }), show(1000, { minimumFractionDigits: 2, useGrouping: false }),
            show(0.256, { style: 'percent' }), show(-1234.5, { style: 'currency', currency: 'USD' })].join(' ')");
    let expected = "1,234,567.5 1,234,567.892 -1,000 999 1,000,000,000,000,000,000,000 0 1,000,000 NaN 1.01 1000.00 26% -$1,234.50";
    assert_eq!(run.result(), expected);
}

#[test]
fn text_sorts_by_letter_then_accent_then_case() {
    let run = run("const sorted = (text, options) => text.split(' ').sort((a, b) => a.localeCompare(b, 'en', options))
        return [sorted('B é a b A e f _z 1 Ab aa').join(' '), sorted('v10 v9 v1.2', { numeric: true }).join(' '),
            'É'.localeCompare('e', 'en', { sensitivity: 'base' }), 'a'.localeCompare('a')]");
    assert_eq!(run.result(), json!(["_z 1 a A aa Ab b B e é f", "v1.2 v9 v10", 0, 0]));
}

#[test]
fn buffer_does_base64() {
    let run = run(
        r"const encoded = Buffer.from(JSON.stringify({ é: '😀?' }), 'utf8').toString('base64')
        return [encoded, Buffer.from(encoded, 'base64').toString(), Buffer.from('_w\n', 'base64').toString('hex'),
            Buffer.from([251, 255]).toString('base64url'), Buffer.byteLength('é'), `${Buffer.from('6869', 'hex')}`]",
    );
    assert_eq!(
        run.result(),
        json!(["eyLDqSI6IvCfmIA/In0=", r#"{"é":"😀?"}"#, "ff", "-_8", 2, "hi"])
    );
}
