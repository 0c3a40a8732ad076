// muleteer run examples/implement.js --args 'Replace moment with date-fns everywhere'
// muleteer run examples/implement.js --arg-file task=spec.md --arg check='npm test'
//
// Worktrees start from a commit, so commit what the work builds on first.
export const meta = {
  name: 'implement',
  description: 'Split a change into parts, build each in its own worktree, review it, and merge them on a new branch',
  whenToUse: 'For a feature or a migration. args: the task, or { task, check }. Leaves your checkout as it is.',
  phases: [
    { title: 'Plan', detail: 'split the task into parts that share no file' },
    { title: 'Build', detail: 'one worktree for each part' },
    { title: 'Review', detail: 'read each part as soon as it is built' },
    { title: 'Merge', detail: 'join the parts, answer the reviews and run the checks' },
  ],
}

const given = typeof args === 'string' && /^\s*\{/.test(args) ? JSON.parse(args) : args
const options = typeof given === 'string' ? { task: given } : (given ?? {})
const task = options.task || 'Resolve the TODO and FIXME comments that are small, clear and safe to act on.'

const text = (description) => ({ type: 'string', description })
const list = (items) => ({ type: 'array', items })
const object = (properties) => ({ type: 'object', properties, required: Object.keys(properties) })

const PLAN = object({
  base: text('The full hash of HEAD'),
  check: text('The command that builds and tests the project'),
  parts: {
    ...list(object({ name: text('Two or three words'), brief: text('All that its builder needs to know'), files: list(text('A path')) })),
    maxItems: 8,
  },
})
const BUILT = object({
  branch: text('The output of `git branch --show-current`'),
  summary: text('What you changed, and anything left undone'),
  checkPassed: { type: 'boolean' },
})
const REVIEWED = object({ defects: list(text('File, line, what goes wrong and when')) })

phase('Plan')
const plan = await agent(
  `Plan this task, and change nothing:\n\n${task}

Read the code that it touches. Split it into as few parts as make sense. Each is built at the same time by someone who
sees only the task and your brief, so no two parts may share a file or need each other's code. One part is fine, and
so is none if there is nothing to do.`,
  { label: 'plan', schema: PLAN, effort: 'high' },
)
if (!plan) throw new Error('the task could not be planned, so nothing was built')
if (plan.parts.length === 0) return 'Nothing to do.'

const check = options.check || plan.check
// Not every runtime starts a worktree from HEAD.
const inWorktree = `You have a git worktree of your own. If it is new and not at ${plan.base}, reset it to that commit first.
Commit your work on its branch, and do not push.`

const results = await pipeline(
  plan.parts,
  (part) =>
    agent(
      `Build one part of this task:\n\n${task}

Your part: ${part.brief}
Your files, besides their tests: ${part.files.join(', ')}

Follow the conventions of the code around you, test what you change, and run \`${check}\`. ${inWorktree}`,
      { label: `build ${part.name}`, phase: 'Build', schema: BUILT, isolation: 'worktree' },
    ),
  async (built, part) => {
    const review = await agent(
      `Review \`git diff ${plan.base} ${built.branch}\`, which should do this: ${part.brief}

Report only real defects: what is wrong, missing or untested. Change no file, and do not switch branches.`,
      { label: `review ${part.name}`, phase: 'Review', schema: REVIEWED },
    ).catch(() => null)
    return { ...built, name: part.name, defects: review?.defects ?? ['Nobody reviewed this part, so review it yourself.'] }
  },
)
const parts = results.filter(Boolean)
if (parts.length === 0) throw new Error('no part was built')

phase('Merge')
const describe = ({ branch, summary, checkPassed, defects }) =>
  [`- ${branch}${checkPassed ? '' : ' (its check failed)'}: ${summary}`, ...defects.map((defect) => `  - Review: ${defect}`)].join('\n')
const merged = await agent(
  `These branches each hold a part of this task:\n\n${task}\n\n${parts.map(describe).join('\n')}

Merge them all into your branch. Check each point of review, and fix those that are real. Then run \`${check}\` and fix
what the merge broke, without weakening a test. ${inWorktree}`,
  { label: 'merge', schema: BUILT, isolation: 'worktree' },
)

const section = (title, lines) => (lines.length > 0 ? [`## ${title}\n\n${lines.join('\n')}`] : [])
return [
  merged ? `# Built on \`${merged.branch}\`` : '# The parts were not merged',
  ...(merged ? [merged.summary, `\`${check}\` ${merged.checkPassed ? 'passes' : 'FAILS'} there. To take it: \`git merge ${merged.branch}\``] : []),
  ...section('Parts', parts.map(({ name, branch, summary }) => `- **${name}** on \`${branch}\`: ${summary}`)),
  ...section('Not built', plan.parts.filter((_, index) => !results[index]).map(({ name, brief }) => `- **${name}**: ${brief}`)),
].join('\n\n')
