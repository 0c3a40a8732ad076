// muleteer run examples/audit.js                           security, across the whole project
// muleteer run examples/audit.js --args 'docs that no longer match the code'
// muleteer run examples/audit.js --arg concern='errors that are swallowed' --arg path=server
export const meta = {
  name: 'audit',
  description: 'Search a whole codebase for one kind of problem, area by area, and rank what is confirmed',
  whenToUse: 'When the code is too large for one agent to read. args: the concern, or { concern, path }. Changes no file.',
  phases: [
    { title: 'Map', detail: 'divide the code into areas' },
    { title: 'Search', detail: 'one auditor for each area' },
    { title: 'Confirm', detail: "a second reader checks each area's findings" },
    { title: 'Report', detail: 'common causes, and what to fix first' },
  ],
}

const given = typeof args === 'string' && /^\s*\{/.test(args) ? JSON.parse(args) : args
const options = typeof given === 'string' ? { concern: given } : (given ?? {})
const concern = options.concern || 'security flaws: injection, missing authorisation, unsafe handling of paths and input, exposed secrets'

const SEVERITIES = ['high', 'medium', 'low']

const text = (description) => ({ type: 'string', description })
const list = (items) => ({ type: 'array', items })
const object = (properties) => ({ type: 'object', properties, required: Object.keys(properties) })

const AREAS = object({
  areas: { ...list(object({ name: text('Two or three words'), paths: list(text('A file or folder')) })), maxItems: 12 },
})
const FINDINGS = object({
  findings: list(
    object({
      title: text('The problem, in one line'),
      file: text('A path from the project root'),
      line: { type: 'integer' },
      severity: { enum: SEVERITIES },
      evidence: text('What the code does, and how that causes harm. Never quote a secret'),
    }),
  ),
  skipped: list(text('A path that you did not get to read')),
})

// `Explore` agents cannot change files.
const explore = (prompt, label, phase, schema) => agent(prompt, { label, phase, schema, agentType: 'Explore' })

const map = await explore(
  `Divide ${options.path || 'this project'} into areas for an audit of: ${concern}

Each area should be small enough for one reader to read whole, and together they should cover all that bears on the
concern. Put the riskiest first. Leave out generated and vendored code.`,
  'map', 'Map', AREAS,
)
if (!map) throw new Error('the project could not be mapped, so nothing was audited')

const results = await pipeline(
  map.areas,
  (area) =>
    explore(
      `Audit ${area.paths.join(', ')} for: ${concern}

Read every file, and follow calls out of the area where you need to. Report only what you can point to in the code.
No findings is a good answer.`,
      `search ${area.name}`, 'Search', FINDINGS,
    ),
  async (found, area) => {
    if (found.findings.length === 0) return found
    const checked = await explore(
      `An audit for "${concern}" claims the following. Expect some of it to be wrong.

${JSON.stringify(found.findings, null, 2)}

Read the code behind each claim, and look for what would make it harmless. Give back only those that hold, with the
line and the severity corrected.`,
      `confirm ${area.name}`, 'Confirm', FINDINGS,
    ).catch(() => null)
    const unconfirmed = found.findings.map((finding) => ({ ...finding, title: `Unconfirmed: ${finding.title}` }))
    return { findings: checked?.findings ?? unconfirmed, skipped: [...found.skipped, ...(checked?.skipped ?? [])] }
  },
)

const lines = results
  .flatMap((result) => result?.findings ?? [])
  .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity))
  .map(({ title, severity, file, line, evidence }) => `- **${title}** (${severity}) at \`${file}:${line}\`: ${evidence}`)
const findings = [...new Set(lines)]
const unread = map.areas.flatMap((area, index) => results[index]?.skipped ?? area.paths)

const advice =
  findings.length > 0 &&
  (await explore(
    `Sum up this audit in at most 150 words: the causes that findings share, and what to fix first. Add no finding.\n\n${findings.join('\n')}`,
    'report', 'Report',
  ))

const section = (title, lines) => (lines.length > 0 ? [`## ${title}\n\n${lines.join('\n')}`] : [])
return [
  `# Audit: ${concern}`,
  `${findings.length} findings in ${map.areas.length} areas.`,
  ...(advice ? [advice] : []),
  ...section('Findings', findings),
  ...section('Not audited', unread.map((path) => `- ${path}`)),
].join('\n\n')
