// `contract()`, which writes a contract as the markers of a prompt. A script may define its own.
() => {
  const { JSON: { stringify }, TypeError } = globalThis

  function paths(given, key) {
    const list = [given ?? []].flat().map(String)
    const spaced = list.find((path) => /\s/.test(path))
    if (spaced !== undefined) {
      throw new TypeError(`contract(): '${spaced}' in \`${key}\` has a space, which a marker cannot hold; use the \`contract\` option of agent()`)
    }
    return list.join(' ')
  }

  const line = (text) => text && String(text).replace(/\s*\n\s*/g, ' ')

  return (terms = {}) => {
    const artifacts = paths(terms.artifacts, 'artifacts')
    const markers = [
      ['DRIVER-ARTIFACTS', artifacts],
      ['DRIVER-OWNS', paths(terms.owns, 'owns') || artifacts],
      ['DRIVER-READ-SCOPE', paths(terms.readScope, 'readScope')],
      ['DRIVER-SCHEMA', paths(terms.schema, 'schema')],
      ['DRIVER-FILL-SENTINEL', line(terms.fillSentinel)],
      ['DRIVER-CHECKS', terms.checks && stringify(terms.checks)],
      ['DRIVER-POLICY', terms.on && stringify(terms.on)],
      ['DRIVER-RETURN', line(terms.return)],
      ['OWNED-PATH NOTE', line(terms.note)],
    ]
    return [
      '',
      '',
      'You are done only when each required file below exists and is not empty, and each check passes. ' +
        'Code will verify that, whatever you report. Write only the paths that you own.',
      ...markers.filter(([, value]) => value).map(([name, value]) => `${name}: ${value}`),
      '',
    ].join('\n')
  }
}
