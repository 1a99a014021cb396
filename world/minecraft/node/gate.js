// The way into a server: one login at a time, each ending in a bot or in a refusal with its cause.

const fs = require('node:fs')
const { setTimeout: sleep } = require('node:timers/promises')
const packages = require('./packages')
const { reuseBlocks } = require('./thrift')

const mineflayer = packages('mineflayer')
const minecraftData = packages('minecraft-data')
const { ping } = packages('minecraft-protocol')

const OLDEST = '1.13' // before it, blocks and items had other names
const PING_MS = 10_000
const LOGIN_MS = { offline: 30_000, microsoft: 15 * 60_000 }
const TURN_MS = 5000 // a login that takes longer lets the next one begin
const MAX_TEXT = 300
const SOCKET_ERRORS = {
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was reset',
  ENOTFOUND: 'the host is unknown',
  EAI_AGAIN: 'the host is unknown',
  ETIMEDOUT: 'the server did not answer'
}

/** `reason` goes into the trace, so it names no address or account. `message` is for the user. */
class Refusal extends Error {
  constructor (reason, { detail, ofServer = false } = {}) {
    super(detail ? `${reason} (${detail})` : reason)
    Object.assign(this, { reason, ofServer })
  }

  static of (error, ofServer = false) {
    if (error instanceof Refusal) return error
    const reason = SOCKET_ERRORS[error.code ?? error.message]
    if (reason) return new Refusal(reason, { ofServer })
    const what = ofServer ? 'it did not answer as a Minecraft server' : 'the login failed'
    return new Refusal(what, { detail: printable(error), ofServer })
  }
}

const bounded = (text) => text.slice(0, MAX_TEXT).toWellFormed()

/** An error's text, without the long unbroken words that tokens are. */
function printable (error) {
  return bounded(String(error?.message ?? error).replace(/[\w.+/=*!$-]{40,}/g, '[hidden]'))
}

function kickText (bot, reason) {
  const Chat = packages('prismarine-chat')(bot.registry)
  return bounded(Chat.fromNotch(reason).toString())
}

class Gate {
  #turn = Promise.resolve()

  constructor (server, notify) {
    Object.assign(this, { server, notify })
    if (server.auth === 'microsoft') fs.mkdirSync(server.tokens, { recursive: true, mode: 0o700 })
  }

  /** Log in when it is this name's turn. `prepare` gets the bot before any packet does. */
  enter (name, prepare) {
    const login = this.#turn.then(() => this.#login(name, prepare))
    this.#turn = this.#turn
      .then(() => Promise.race([login, sleep(TURN_MS)]))
      .catch(() => {})
      .then(() => sleep(this.server.login_gap_ms))
    return login
  }

  async #login (name, prepare) {
    const { host, port, version } = this.server
    const asked = version ? supported(version, version) : undefined
    const options = { host, port, version: asked?.minecraftVersion, closeTimeout: PING_MS }
    const status = await ping(options).catch((error) => {
      throw Refusal.of(error, true)
    })
    const theirs = { name: printable(status.version?.name), protocol: status.version?.protocol }
    const spoken = asked ?? supported(theirs.protocol, theirs.name)
    try {
      return await this.#spawn(name, spoken.minecraftVersion, prepare)
    } catch (error) {
      if (spoken.version === theirs.protocol) throw Refusal.of(error)
      const detail = `it runs ${theirs.name}, and server.version is ${version}`
      throw new Refusal('the version is wrong', { detail, ofServer: true })
    }
  }

  #spawn (name, version, prepare) {
    const { host, port, auth, tokens } = this.server
    const bot = mineflayer.createBot({
      host,
      port,
      version,
      auth,
      username: name,
      profilesFolder: tokens,
      onMsaCode: ({ verification_uri: page, user_code: code }) =>
        this.notify(`to sign ${name} in, open ${page} and enter the code ${code}`),
      viewDistance: 4,
      respawn: false,
      hideErrors: true,
      logErrors: false
    })
    bot.once('login', () => reuseBlocks(bot))
    prepare(bot)
    let timer
    return new Promise((resolve, reject) => {
      timer = setTimeout(reject, LOGIN_MS[auth], new Refusal('the login took too long'))
      bot.once('health', () => resolve(bot)) // and not 'spawn': it may have left while dead
      bot.on('error', reject)
      bot.once('kicked', (why) => reject(new Refusal(`the server said: ${kickText(bot, why)}`)))
      bot.once('end', () => reject(new Refusal('the server closed the connection')))
    }).catch((error) => {
      bot.end()
      throw error
    }).finally(() => clearTimeout(timer))
  }
}

function supported (version, called) {
  const latest = mineflayer.latestSupportedVersion
  const found = minecraftData(version)?.version
  const protocol = (name) => minecraftData(name).version.version
  if (found?.type === 'pc' && found.version >= protocol(OLDEST) && found.version <= protocol(latest)) {
    return found
  }
  const detail = `${called} is not among ${OLDEST} to ${latest}`
  throw new Refusal('the version is wrong', { detail, ofServer: true })
}

module.exports = { Gate, Refusal, bounded, kickText, printable }
