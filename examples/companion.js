// muleteer run examples/companion.js --args 'a parser for dates'       unattended: an agent verifies each stage
// muleteer run examples/companion.js --arg goal='a parser for dates' --arg mode=companion --run dates --detach
// muleteer watch dates --next-step                                     companion: you verify each stage as it lands
// muleteer plan examples/companion.js --io-map                         shows that no step needs a verify step's file
export const meta = {
  name: 'companion',
  description: 'Write a specification and then a work plan, each verified by an agent or, in companion mode, by you',
  whenToUse: "To think a piece of work through on disk. args: a goal, or { goal, mode }. mode 'companion' drops the verify steps. Writes to notes/.",
  phases: [
    { title: 'Specify', detail: 'what must be true when the work is done' },
    { title: 'Plan', detail: 'the changes that make it true, in order' },
    { title: 'Verify', detail: 'judge the last file, and change nothing' },
  ],
}

const given = typeof args === 'string' && /^\s*\{/.test(args) ? JSON.parse(args) : args
const options = typeof given === 'string' ? { goal: given } : (given ?? {})
const { goal = 'the most useful next improvement to this project', mode = 'unattended' } = options
if (!['unattended', 'companion'].includes(mode)) throw new Error(`mode must be unattended or companion, not ${mode}`)

const STAGES = [
  { phase: 'Specify', file: 'notes/spec.md', task: `Read the project, and specify this in claims that can be tested: ${goal}` },
  { phase: 'Plan', file: 'notes/plan.md', task: 'Read notes/spec.md, and list the changes that meet it, in order, each with its test.' },
]

const VERDICT = {
  type: 'object',
  properties: { problems: { type: 'array', items: { type: 'string', description: 'What is wrong or missing, and where' } } },
  required: ['problems'],
}

const report = []
for (const { phase, file, task } of STAGES) {
  await agent(`${task}\n\nWrite it to ${file}.`, { label: phase, phase, contract: { artifacts: [file], owns: [file] } })
  report.push(`## ${file}`)
  // A verify step produces no file that another step needs, so the run is whole without it.
  if (mode === 'companion') continue
  const verdict = await agent(`Check ${file} against the project and this goal: ${goal}\n\nChange nothing.`, {
    label: `verify ${file}`,
    phase: 'Verify',
    schema: VERDICT,
  })
  const problems = verdict?.problems ?? ['It could not be verified.']
  report.push(problems.map((problem) => `- ${problem}`).join('\n') || 'No problems were found.')
}
return report.join('\n\n')
