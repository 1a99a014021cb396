// The link to the colony: frames of MessagePack on stdio, and an end that follows the colony's.

const { Worker } = require('node:worker_threads')

const GRACE_MS = 3000

// The end of stdin is the usual signal. A thread also watches the parent, since a busy loop reads
// nothing, and a child that the parent forked may keep the pipe open.
const WATCHDOG = `
  setInterval(() => {
    if (process.ppid === ${process.ppid}) return
    setTimeout(() => process.kill(process.pid, 'SIGKILL'), ${GRACE_MS})
  }, 500)`

/** Call `farewell` and exit once the parent hangs up or dies. */
function endWithParent (farewell) {
  const end = () => {
    setTimeout(() => process.exit(), GRACE_MS)
    Promise.resolve().then(farewell).finally(() => process.exit())
  }
  process.stdin.once('end', end).resume()
  process.once('SIGTERM', end)
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})
  new Worker(WATCHDOG, { eval: true }).unref()
}

/** Keep stdout for frames, each a 4-byte big-endian length and a MessagePack value. */
function openFrames () {
  const { encode, decode } = require('./packages')('@msgpack/msgpack')
  const write = process.stdout.write.bind(process.stdout)
  process.stdout.write = () => true // libraries print prompts, and details of logins

  function send (value) {
    const body = encode(value, { ignoreUndefined: true })
    const length = Buffer.alloc(4)
    length.writeUInt32BE(body.length)
    write(Buffer.concat([length, body]))
  }

  async function * received () {
    let unread = Buffer.alloc(0)
    for await (const chunk of process.stdin) {
      unread = Buffer.concat([unread, chunk])
      while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32BE()) {
        const end = 4 + unread.readUInt32BE()
        yield decode(unread.subarray(4, end))
        unread = unread.subarray(end)
      }
    }
  }

  return { send, received, encode: (value) => encode(value, { ignoreUndefined: true }) }
}

module.exports = { endWithParent, openFrames }
