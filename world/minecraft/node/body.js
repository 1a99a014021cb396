// One body: it keeps itself logged in and alive, carries out orders, and reports what it met.

const { setTimeout: sleep } = require('node:timers/promises')
const { ACTIONS, equipBot, standStill } = require('./actions')
const { Refusal, bounded, kickText, printable } = require('./gate')
const { Eyes } = require('./senses')
const { Task } = require('./task')

const FIRST_WAIT_MS = 500
const LONGEST_WAIT_MS = 60_000
const SETTLED_MS = 30_000 // after so long without a mishap, the waits start short again
const GROUND_MS = 3000
const MAX_UNREAD = 32 // lines of chat, and events, between two reports

/** Waits that double while mishaps follow closely on each other. */
class Backoff {
  #next = FIRST_WAIT_MS
  #ended = 0

  async wait () {
    if (performance.now() - this.#ended > SETTLED_MS) this.#next = FIRST_WAIT_MS
    await sleep(this.#next)
    this.#next = Math.min(2 * this.#next, LONGEST_WAIT_MS)
    this.#ended = performance.now()
  }
}

class Body {
  bot = null
  #eyes = null
  #leaving = false
  #tasks = new Set()
  #voice = Promise.resolve()
  #respawns = new Backoff()
  #unread = blank()

  constructor (id, name, gate) {
    Object.assign(this, { id, name, username: name })
    /** Settles with nothing once it has joined, or with its first refusal. */
    this.firstLogin = new Promise((resolve) => this.#stayIn(gate, resolve))
  }

  get status () {
    return !this.bot ? 'away' : this.bot.health > 0 && this.bot.isAlive ? 'alive' : 'dead'
  }

  begin ({ ticket, action }) {
    const { bot } = this
    const speech = action.$ === 'Say'
    const task = Object.assign(new Task(ticket, action.deadline), { speech })
    task.onEnd((failure) => {
      this.#tasks.delete(task)
      this.#unread.ended.push([ticket, failure])
      if (bot && !speech) standStill(bot)
    })
    if (!speech) this.#endTasks('interrupted', (other) => !other.speech)
    this.#tasks.add(task)
    if (this.status !== 'alive') return task.end(`the body is ${this.status}`)
    const perform = () => task.run(() => ACTIONS[action.$](bot, action, task))
    if (speech) this.#voice = this.#voice.then(perform)
    else perform()
  }

  report (kin) {
    const { ended, events, chat, hurt } = this.#unread
    this.#unread = blank()
    const heard = chat.map(({ name, text }) => {
      const from = kin.get(name)
      return { name: from?.name ?? name, agent: from?.id ?? null, text }
    })
    const senses = { name: this.name, status: this.status, hurt, chat: heard }
    try {
      if (this.status === 'alive') Object.assign(senses, this.#eyes.sense(kin))
    } catch (error) {
      events.push(['blinded', printable(error)])
      senses.status = 'away'
      this.bot.end()
    }
    return { id: this.id, senses, running: [...this.#tasks].map((t) => t.ticket), ended, events }
  }

  leave () {
    this.#leaving = true
    this.bot?.quit()
  }

  async #stayIn (gate, settle) {
    const logins = new Backoff()
    while (!this.#leaving) {
      try {
        let gone
        const bot = await gate.enter(this.name, (bot) => { gone = this.#watch(bot) })
        await Promise.race([gone, groundUnder(bot)])
        this.#arrive(bot)
        settle()
        const [event, detail] = await gone
        this.bot = null
        this.#endTasks(event)
        this.#note(event, detail)
      } catch (error) {
        const refusal = Refusal.of(error)
        this.#note('refused', refusal.reason)
        settle(refusal)
      }
      await logins.wait()
    }
  }

  #arrive (bot) {
    equipBot(bot)
    Object.assign(this, { bot, username: bot.username })
    this.#eyes = new Eyes(bot)
    this.#note('joined')
    if (this.#leaving) bot.quit()
  }

  /** Follow a bot from its first packet. The promise tells how it left. */
  #watch (bot) {
    let health
    let exit = ['disconnected', '']
    bot.on('health', () => {
      const before = health
      health = Math.max(bot.health, 0)
      if (health < before) this.#unread.hurt += before - health
      if (health === 0 && before !== 0) this.#die(bot)
      if (health > 0 && before === 0) this.#note('respawned')
    })
    const hear = (name, text) => {
      // mineflayer's pattern also takes the server's own announcements for speech.
      if (name === bot.username || !Object.hasOwn(bot.players, name)) return
      keep(this.#unread.chat, { name: bounded(name), text: bounded(text) })
    }
    bot.on('chat', hear).on('whisper', hear)
    bot.on('error', () => bot.end())
    bot.once('kicked', (reason) => { exit = ['kicked', kickText(bot, reason)] })
    return new Promise((resolve) => bot.once('end', () => resolve(exit)))
  }

  async #die (bot) {
    this.#endTasks('died')
    this.#note('died')
    await this.#respawns.wait()
    bot.respawn()
  }

  #endTasks (reason, which = () => true) {
    for (const task of [...this.#tasks].filter(which)) task.end(reason)
  }

  #note (event, detail = '') {
    keep(this.#unread.events, [event, detail])
  }
}

const blank = () => ({ ended: [], events: [], chat: [], hurt: 0 })

function keep (latest, item) {
  if (latest.push(item) > MAX_UNREAD) latest.shift()
}

async function groundUnder (bot) {
  const due = performance.now() + GROUND_MS
  while (bot.health > 0 && !bot.entity.onGround && performance.now() < due) await sleep(20)
}

module.exports = { Body }
