// Holds all the bodies of one colony. It senses and acts, and decides nothing.
//
// The first frame gives the server. Each later one is an exchange: the bodies that should exist
// with their new orders, and a pause. The answer, after the pause, is a report from each body.

const { setTimeout: sleep } = require('node:timers/promises')
const { endWithParent, openFrames } = require('./lifeline')

const frames = openFrames()
const { Body } = require('./body')
const { Gate, printable } = require('./gate')

const MAX_FAULTS = 20 // that are told to the user, each once

// The protocol's parser throws at the end of every read, and no stack is ever shown.
Error.stackTraceLimit = 0

const bodies = new Map()

function muster (roll, gate) {
  const wanted = new Set(roll.map(({ id }) => id))
  for (const [id, body] of bodies) {
    if (wanted.has(id)) continue
    body.leave()
    bodies.delete(id)
  }
  for (const { id, name } of roll) {
    if (!bodies.has(id)) bodies.set(id, new Body(id, name, gate))
  }
}

async function exchange ({ roll, orders, pause_ms: pauseMs, wait }, gate) {
  muster(roll, gate)
  if (wait !== 'none') {
    const refusal = await firstLogins(wait)
    if (refusal) return { refusal }
  }
  for (const { id, ...order } of orders) bodies.get(id)?.begin(order)
  await sleep(pauseMs)
  const kin = new Map([...bodies.values()].map((body) => [body.username, body]))
  return { reports: frames.encode([...bodies.values()].map((body) => body.report(kin))) }
}

/** Why the colony cannot begin, if it needs 'all' of its bodies in the world, or 'any'. */
async function firstLogins (wait) {
  const refusals = []
  for (const body of bodies.values()) {
    const refusal = await body.firstLogin
    if (!refusal) continue
    refusals.push(`${body.name} could not join: ${refusal.message}`)
    if (wait === 'all' || refusal.ofServer) return refusals.at(-1)
  }
  return refusals.length === bodies.size ? refusals[0] : undefined
}

async function main () {
  let gate
  for await (const frame of frames.received()) {
    const answer = gate ? await exchange(frame, gate) : { ready: true }
    gate ??= new Gate(frame, (notice) => frames.send({ notice }))
    frames.send(answer)
  }
}

// A library that throws over one body's packet must not take the other bodies down with it.
const faults = new Set()
process.on('uncaughtException', (error) => {
  const fault = printable(error)
  if (faults.has(fault) || faults.size === MAX_FAULTS) return
  faults.add(fault)
  frames.send({ notice: `mineflayer failed, and the bodies go on: ${fault}` })
})

main().catch((error) => {
  console.error(printable(error))
  process.exit(1)
})
endWithParent(() => {
  bodies.forEach((body) => body.leave())
  return sleep(50)
})
