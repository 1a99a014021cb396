// The embedded server's terrain: a walled meadow with oaks and berry bushes, made from a seed.
// The wall bounds the server's memory, however long the bodies wander.

const { createHash } = require('node:crypto')
const packages = require('./packages')

const { Vec3 } = packages('vec3')

const GROUND = 4 // the height of the grass
const TOP = 15
const GROVE = 10 // each square of this side has at most one oak
const PATCH = 8 // and each of this side is rich in berries, or poor
const BUSH = 'sweet_berry_bush'

class Meadow {
  #spawns = 0

  constructor ({ seed, size }) {
    this.key = createHash('sha256').update(String(seed)).digest().readInt32LE()
    this.half = size >> 1
  }

  /** A number in [0, 1) that is fixed by the seed, the purpose and the place. */
  chance (purpose, x, z) {
    let h = this.key ^ purpose
    for (const part of [x, z, 0]) {
      h = Math.imul(h ^ part, 0x9e3779b1)
      h ^= h >>> 15
    }
    return (h >>> 0) / 2 ** 32
  }

  /** The block that nature put here. */
  blockAt (x, y, z) {
    const fromWall = this.half - Math.max(Math.abs(x), Math.abs(z))
    if (fromWall < 0 || y < 0 || y > TOP) return 'air'
    if (y === 0 || (fromWall === 0 && y <= GROUND + 4)) return 'bedrock'
    if (y <= GROUND) return y === GROUND ? 'grass_block' : 'dirt'
    const oak = this.#oak(x, y - GROUND, z)
    if (oak) return oak
    const rich = this.chance(1, Math.floor(x / PATCH), Math.floor(z / PATCH)) < 0.4
    return y === GROUND + 1 && this.chance(2, x, z) < (rich ? 0.2 : 0.02) ? BUSH : 'air'
  }

  #oak (x, height, z) {
    const [i, j] = [Math.floor(x / GROVE), Math.floor(z / GROVE)]
    if (this.chance(3, i, j) > 0.5) return null
    const trunk = (purpose) => 2 + Math.floor(this.chance(purpose, i, j) * (GROVE - 4))
    const out = Math.max(Math.abs(x - i * GROVE - trunk(4)), Math.abs(z - j * GROVE - trunk(5)))
    if (out === 0 && height <= 4) return 'oak_log'
    return height >= 3 && height <= 6 && out <= (height <= 4 ? 2 : 1) ? 'oak_leaves' : null
  }

  /** The next of a series of places near the middle, under open sky, that the seed fixes. */
  spawnPoint () {
    const spread = Math.min(12, this.half - 1)
    for (;;) {
      const turn = this.#spawns++
      const [x, z] = [0, 1].map((axis) => Math.round((2 * this.chance(6, turn, axis) - 1) * spread))
      const open = [1, 3].every((height) => this.blockAt(x, GROUND + height, z) === 'air')
      if (open) return new Vec3(x + 0.5, GROUND + 1, z + 0.5)
    }
  }
}

function stateOf (registry, name) {
  const block = registry.blocksByName[name]
  return name === BUSH ? block.maxStateId : block.defaultState // the last is the ripe one
}

/** What flying-squid calls for a generator of chunks. */
function generator ({ registry, save }) {
  const Chunk = packages('prismarine-chunk')(registry)
  const meadow = new Meadow(save)
  return (chunkX, chunkZ) => {
    const chunk = new Chunk()
    const cell = new Vec3(0, 0, 0)
    for (let i = 0; i < 16 * 16 * (TOP + 1); i++) {
      cell.set(i & 15, i >> 8, (i >> 4) & 15)
      const name = meadow.blockAt(16 * chunkX + cell.x, cell.y, 16 * chunkZ + cell.z)
      if (name !== 'air') chunk.setBlockStateId(cell, stateOf(registry, name))
      chunk.setSkyLight(cell, 15)
    }
    for (const [place, state] of save.changes) {
      const [x, y, z] = place.split(',').map(Number)
      if (x >> 4 === chunkX && z >> 4 === chunkZ) chunk.setBlockStateId(cell.set(x & 15, y, z & 15), state)
    }
    return chunk
  }
}

module.exports = Object.assign(generator, { BUSH, Meadow, stateOf })
