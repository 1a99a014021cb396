// What the embedded server keeps: its seed, the blocks that were changed, and its players.
// It is one file, replaced whole, so a kill at any moment leaves a sound one.

const fs = require('node:fs')
const path = require('node:path')

class Save {
  #file
  #written = ''
  /** Called before each write, to bring `players` up to date. */
  gather = () => {}

  constructor (folder, { seed, size }) {
    fs.mkdirSync(folder, { recursive: true })
    this.#file = path.join(folder, 'world.json')
    const kept = fs.existsSync(this.#file) ? read(this.#file) : { seed, size }
    Object.assign(this, { seed: kept.seed, size: kept.size })
    /** A block's state by "x,y,z". */
    this.changes = new Map(kept.changes)
    this.players = new Map(kept.players)
    this.time = kept.time ?? 1000
  }

  write () {
    this.gather()
    const { seed, size, time, changes, players } = this
    const text = JSON.stringify({ seed, size, time, changes: [...changes], players: [...players] })
    if (text === this.#written) return
    const draft = `${this.#file}.${process.pid}` // a resumed run's server may overlap with the last
    fs.rmSync(draft, { force: true })
    fs.writeFileSync(draft, text, { flag: 'wx', flush: true })
    fs.renameSync(draft, this.#file)
    this.#written = text
  }
}

function read (file) {
  try {
    return JSON.parse(fs.readFileSync(file, 'utf8'))
  } catch (error) {
    throw new Error(`${file} cannot be read (${error.name}); move it away to begin with new terrain`)
  }
}

module.exports = { Save }
