// An action under way. It ends exactly once: done, failed, interrupted or past its deadline.

const { setTimeout: sleep } = require('node:timers/promises')
const { printable } = require('./gate')

const POLL_MS = 25

class Task {
  over = false
  #endings = []
  #timer

  constructor (ticket, deadlineSeconds) {
    this.ticket = ticket
    this.#timer = setTimeout(() => this.end('the deadline passed'), 1000 * deadlineSeconds)
  }

  /** `ending` gets the reason for a failure, or null. */
  onEnd (ending) {
    this.#endings.push(ending)
  }

  end (failure) {
    if (this.over) return
    this.over = true
    clearTimeout(this.#timer)
    for (const ending of this.#endings) ending(failure)
  }

  async run (action) {
    try {
      if (!this.over) await action()
      this.end(null)
    } catch (error) {
      this.end(printable(error))
    }
  }

  /** Every wait of an action goes through here, so one that has ended never moves again. */
  async after (promise) {
    const result = await promise
    if (this.over) throw new Error('over')
    return result
  }

  /**
   * Wait for the world to show something. Fails with `otherwise` if it does not within `ms`.
   * It counts its looks and not the clock, so a stall of this process is not blamed on the server.
   */
  async until (shown, ms = Infinity, otherwise = '') {
    for (let waited = 0; !shown(); waited += POLL_MS) {
      if (waited > ms) throw new Error(otherwise)
      await this.after(sleep(POLL_MS))
    }
  }
}

module.exports = { Task }
