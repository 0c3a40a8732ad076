// muleteer run examples/research.js --args 'How do SQLite and DuckDB differ in handling concurrent writers?'
// muleteer run examples/research.js --arg question='What changed in HTTP caching?' --arg start=https://www.rfc-editor.org/rfc/rfc9111
// Searching needs [web_search] in the settings. Without it, give a page to `start` from.
export const meta = {
  name: 'research',
  description: 'Answer a question from the web, using only claims that a second reader found at their source',
  whenToUse: 'When the answer is outside the project. args: the question, or { question, start }. Changes no file.',
  phases: [
    { title: 'Divide', detail: 'the questions inside the question' },
    { title: 'Research', detail: 'one researcher for each' },
    { title: 'Check', detail: 'a second reader opens every source' },
    { title: 'Answer', detail: 'from the claims that held' },
  ],
}

const given = typeof args === 'string' && /^\s*\{/.test(args) ? JSON.parse(args) : args
const options = typeof given === 'string' ? { question: given } : (given ?? {})
const question = options.question || "Which of this project's main dependencies are no longer maintained, and what has replaced them?"

const text = (description) => ({ type: 'string', description })
const list = (items, limits) => ({ type: 'array', items, ...limits })
const object = (properties) => ({ type: 'object', properties, required: Object.keys(properties) })

const PARTS = object({ parts: list(text('A question that can be researched alone'), { minItems: 1, maxItems: 5 }) })
const CLAIMS = object({
  claims: list(object({ claim: text('One sentence'), url: text('The page that says so'), quote: text('Its exact words') }), { maxItems: 8 }),
  unknown: list(text('What you could not find out, and why')),
})
const VERDICT = object({ confirmed: list({ type: 'integer', minimum: 1, description: "A claim's number" }) })

// These agents read pages that anyone may have written, so they are `Explore` agents, which change no file.
const explore = (prompt, label, phase, schema) => agent(prompt, { label, phase, schema, agentType: 'Explore' })

const divided = await explore(
  `Divide this question into as few parts as can be researched apart. Do not answer it.\n\n${question}`,
  'divide', 'Divide', PARTS,
)
const parts = divided?.parts ?? [question]

const results = await pipeline(
  parts,
  (part, _, index) =>
    explore(
      `Research on the web: ${part}
It is part of: ${question}

${options.start ? `Start at ${options.start} and follow its links.` : 'Find sources with WebSearch.'} Read them with WebFetch, and prefer
those at first hand. Claim only what a page that you opened says. If you cannot reach the web, make no claim and say so.`,
      `research ${index + 1}`, 'Research', CLAIMS,
    ),
  async ({ claims, unknown }, _, index) => {
    if (claims.length === 0) return { claims, unknown }
    const verdict = await explore(
      `Open each source with WebFetch. Confirm a claim only if the page has the quotation and it bears the claim out.

${claims.map(({ claim, url, quote }, number) => `${number + 1}. ${claim}\n   ${url}\n   "${quote}"`).join('\n')}`,
      `check ${index + 1}`, 'Check', VERDICT,
    )
    const held = claims.filter((_, number) => verdict?.confirmed.includes(number + 1))
    const dropped = claims.filter((claim) => !held.includes(claim))
    return { claims: held, unknown: [...unknown, ...dropped.map(({ claim }) => `Not found at its source: ${claim}`)] }
  },
)

const claims = results.flatMap((result) => result?.claims ?? [])
const unknown = parts.flatMap((part, index) => results[index]?.unknown ?? [`Not researched: ${part}`])
if (claims.length === 0) throw new Error(['no claim could be confirmed at a source', ...unknown].join('; '))

const sources = [...new Set(claims.map(({ url }) => url))]
const cited = claims.map(({ claim, url }) => `- ${claim} [${sources.indexOf(url) + 1}]`).join('\n')
const answer = await explore(
  `Answer in at most 300 words, from these claims alone, and keep their numbered citations.\n\n${question}\n\n${cited}`,
  'answer', 'Answer',
)

return [
  `# ${question}`,
  answer ?? cited,
  `## Sources\n\n${sources.map((url, index) => `${index + 1}. ${url}`).join('\n')}`,
  ...(unknown.length > 0 ? [`## Still unknown\n\n${unknown.map((line) => `- ${line}`).join('\n')}`] : []),
].join('\n\n')
