// Turns a script's values into text for the host.
//
// A script may replace any built-in. So these files take what they need before it runs, and use
// no iterator and no method that is looked up later.
() => {
  const { String, JSON: { stringify }, Error: { isError }, Array: { isArray, from: arrayFrom } } = globalThis
  const { Map, Set, RegExp } = globalThis

  // The journal wraps what leaves a script, and serde_json reads only 128 levels back.
  const MAX_DEPTH = 100
  const TOO_DEEP = `is nested too deeply: the limit is ${MAX_DEPTH} levels`

  /** A method as a function that takes `this` first. */
  const uncurry = (method) => Function.prototype.call.bind(method)

  const wellFormed = uncurry(String.prototype.toWellFormed)
  const rawStack = uncurry(Object.getOwnPropertyDescriptor(Error.prototype, 'stack').get)

  function stackOf(error) {
    const stack = isError(error) && rawStack(error)
    return typeof stack === 'string' ? wellFormed(stack) : ''
  }

  /** A replacer for one `stringify` that gives up on a deep value, before it gets slow. */
  function bounded(convert) {
    const holders = { __proto__: null }
    let depth = 0
    return function (_key, given) {
      const value = convert ? convert(given) : given
      if (typeof value !== 'object' || value === null) return value
      while (depth > 0 && holders[depth] !== this) depth--
      if (depth === MAX_DEPTH) throw TOO_DEEP
      return (holders[++depth] = value)
    }
  }

  function showable(value) {
    if (typeof value === 'bigint' || isError(value) || value instanceof RegExp) return String(value)
    return value instanceof Map || value instanceof Set ? arrayFrom(value) : value
  }

  /** Any value as text that a person can read, with objects as JSON. It never throws. */
  function show(value) {
    try {
      const isData = typeof value === 'object' && !isError(value)
      return wellFormed((isData && stringify(value, bounded(showable))) || String(value))
    } catch {
      return '[an object that is not JSON]'
    }
  }

  function join(values, separator, toText) {
    let text = ''
    for (let i = 0; i < values.length; i++) text += (i > 0 ? separator : '') + toText(values[i])
    return text
  }

  function promptText(prompt) {
    return isArray(prompt) ? join(prompt, '\n', promptText) : show(prompt ?? '')
  }

  /** An option as text. Null, false and '' mean that it was not given. */
  function optionText(value) {
    return value || value === 0 ? show(value) : undefined
  }

  /** JSON, or else the end of a sentence that starts with the value's name. */
  function toJson(value) {
    try {
      return { isJson: true, text: stringify(value, bounded()) ?? 'null' }
    } catch (error) {
      const text = error === TOO_DEEP ? error : `is not JSON: ${show(isError(error) ? error.message : error)}`
      return { isJson: false, text }
    }
  }

  return { uncurry, wellFormed, stackOf, show, join, promptText, optionText, toJson }
}
