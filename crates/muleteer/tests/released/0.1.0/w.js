export const meta = { name: 'w', description: 'a test' }
phase('Write')
const first = await agent('@@tool write {"path": "a.txt", "content": "é"}@@ @@say written@@', { label: 'write' })
const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }
const { n } = await agent('@@json {"n": 7}@@', { label: 'count', schema })
log('counted')
return [first, n, await agent(args.last, { label: 'last' })]
