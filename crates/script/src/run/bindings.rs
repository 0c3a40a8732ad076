//! The `host` object that the files in `js/` are given. Scripts never see it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use muleteer_core::{CallId, Request};
use rquickjs::context::EvalOptions;
use rquickjs::function::IntoJsFunc;
use rquickjs::{Ctx, FromJs, Function, IntoJs, Object, Result, Value};

use super::host::{Failure, Host, Thrown};
use super::json::Stringified;
use super::scripts::Reference;
use super::step::Ask;
use super::{collation, encoding};
use crate::load::{MILESTONE, THROW};

/// Sets the globals up, and returns the driver: `start`, `resolve`, `reject` and `describe`.
pub(super) fn install<'js>(
    ctx: &Ctx<'js>,
    host: &Rc<RefCell<Host>>,
    budget: Option<u64>,
) -> Result<Object<'js>> {
    let api = Object::new(ctx.clone())?;
    api.set("budgetTotal", budget.map(|total| total as f64))?;
    api.set("tracedThrow", THROW)?;
    api.set("milestone", MILESTONE)?;
    bind_requests(&api, host)?;
    bind_scripts(&api, host)?;
    bind(&api, "collate", collation::compare)?;
    bind(&api, "encode", encoding::encode)?;
    bind(&api, "decode", encoding::decode)?;
    // Few scripts use these, so they are compiled on first use.
    bind(&api, "locale", |ctx: Ctx<'js>| compile(&ctx, "<locale>", include_str!("js/locale.js")))?;
    bind(&api, "buffer", |ctx: Ctx<'js>| compile(&ctx, "<buffer>", include_str!("js/buffer.js")))?;
    bind(&api, "contract", |ctx: Ctx<'js>| {
        compile(&ctx, "<contract>", include_str!("js/contract.js"))
    })?;

    let values: Object = compile(ctx, "<values>", include_str!("js/values.js"))?.call(())?;
    compile(ctx, "<globals>", include_str!("js/globals.js"))?
        .call::<_, ()>((api.clone(), values.clone()))?;
    compile(ctx, "<hooks>", include_str!("js/hooks.js"))?.call((api, values))
}

fn bind_requests(api: &Object, host: &Rc<RefCell<Host>>) -> Result<()> {
    let it = Rc::clone(host);
    bind(api, "step", move |script: usize, ask: Ask, stack: String| {
        it.borrow_mut().step(script, ask, &stack).0
    })?;
    let it = Rc::clone(host);
    bind(api, "timer", move |milliseconds: u32, stack: String| {
        it.borrow_mut().timer(Duration::from_millis(milliseconds.into()), &stack).0
    })?;
    let it = Rc::clone(host);
    bind(api, "clearTimer", move |call: u32| it.borrow_mut().clear_timer(CallId(call)))?;
    let it = Rc::clone(host);
    bind(api, "awaited", move |call: u32| it.borrow_mut().open_calls.awaited(CallId(call)))?;
    let it = Rc::clone(host);
    bind(api, "raceEnded", move || it.borrow_mut().open_calls.race_ended())?;
    for (name, request) in [("log", Request::Log as fn(_) -> _), ("phase", Request::Phase)] {
        let it = Rc::clone(host);
        bind(api, name, move |line: String| it.borrow_mut().show(request, line))?;
    }
    let it = Rc::clone(host);
    bind(api, "notice", move |text: String| it.borrow_mut().notice(text))?;
    let reports = [
        ("swallow", Host::swallow as fn(&mut _, _)),
        ("timerThrew", Host::timer_threw),
        ("fail", Host::fail),
    ];
    for (name, report) in reports {
        let it = Rc::clone(host);
        bind(api, name, move |thrown: Thrown| report(&mut it.borrow_mut(), thrown))?;
    }
    let it = Rc::clone(host);
    bind(api, "finish", move |result: Json| it.borrow_mut().finish(result.0))
}

fn bind_scripts<'js>(api: &Object<'js>, host: &Rc<RefCell<Host>>) -> Result<()> {
    let it = Rc::clone(host);
    bind(api, "findWorkflow", move |ctx: Ctx<'js>, wanted: String, is_path: bool| {
        let found = it.borrow_mut().scripts.find(if is_path {
            Reference::Path(wanted)
        } else {
            Reference::Name(wanted)
        });
        match found {
            Ok(script) => script.into_js(&ctx),
            Err(fault) => {
                let failure = it.borrow_mut().keep(fault);
                failure.into_js(&ctx)
            }
        }
    })?;
    let it = Rc::clone(host);
    bind(api, "meta", move |script: usize| it.borrow().scripts.program(script).meta.clone())?;
    let it = Rc::clone(host);
    bind(api, "compile", move |ctx: Ctx<'js>, script: usize| {
        let program = Arc::clone(it.borrow().scripts.program(script));
        compile(&ctx, &program.listing.name(), &program.code)
    })
}

fn bind<'js, P>(
    api: &Object<'js>,
    name: &str,
    function: impl IntoJsFunc<'js, P> + 'js,
) -> Result<()> {
    api.set(name, Function::new(api.ctx().clone(), function)?)
}

/// Evaluates `code`, which is one function.
fn compile<'js>(ctx: &Ctx<'js>, name: &str, code: &str) -> Result<Function<'js>> {
    let mut options = EvalOptions::default();
    options.filename = Some(name.to_owned());
    ctx.eval_with_options(code, options)
}

/// What `toJson` in `js/values.js` returns.
struct Json(Stringified);

impl<'js> FromJs<'js> for Json {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let object = Object::from_js(ctx, value)?;
        let text = object.get("text")?;
        Ok(Self(if object.get("isJson")? { Ok(text) } else { Err(text) }))
    }
}

impl<'js> FromJs<'js> for Ask {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let ask = Object::from_js(ctx, value)?;
        Ok(Self {
            prompt: ask.get("prompt")?,
            schema: ask.get::<_, Option<Json>>("schema")?.map(|json| json.0),
            contract: ask.get::<_, Option<Json>>("contract")?.map(|json| json.0),
            label: ask.get("label")?,
            phase: ask.get("phase")?,
            agent_type: ask.get("agentType")?,
            model: ask.get("model")?,
            effort: ask.get("effort")?,
            group: ask.get("group")?,
            role: ask.get("role")?,
            policy: ask.get("policy")?,
            isolation: ask.get("isolation")?,
        })
    }
}

impl<'js> FromJs<'js> for Thrown {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let thrown = Object::from_js(ctx, value)?;
        Ok(Self {
            message: thrown.get("message")?,
            stack: thrown.get("stack")?,
            failure: thrown.get("failure")?,
        })
    }
}

impl<'js> IntoJs<'js> for Failure {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        let failure = Object::new(ctx.clone())?;
        failure.set_prototype(None)?;
        failure.set("id", self.id)?;
        failure.set("message", self.message)?;
        Ok(failure.into_value())
    }
}
