// Two caches under mineflayer's physics, which runs 20 times a second for each body and many
// times over for each step of a path. Load this before mineflayer.

const packages = require('./packages')

const MAX_BLOCKS = 256

// Every step of physics asks for the game's data, and each request builds a table of versions.
const minecraftData = packages('minecraft-data')
const byVersion = new Map()
packages.cache[packages.resolve('minecraft-data')].exports = Object.assign((version, ...rest) => {
  if (rest.length) return minecraftData(version, ...rest)
  if (!byVersion.has(version)) byVersion.set(version, minecraftData(version))
  return byVersion.get(version)
}, minecraftData)

/** Every look at a block builds a large object. Reuse it while the cell holds the same state. */
function reuseBlocks (bot) {
  const { blockAt } = bot
  const blocks = new Map()
  bot.blockAt = (point, withExtras = true) => {
    if (withExtras) return blockAt(point)
    const cell = point.floored()
    const chunk = bot.world.getColumn(cell.x >> 4, cell.z >> 4)
    if (!chunk) return null
    const key = (cell.x & 255) << 16 | (cell.y & 255) << 8 | (cell.z & 255)
    const kept = blocks.get(key)
    if (kept?.position.equals(cell) && kept.stateId === bot.world.getBlockStateId(cell)) return kept
    if (blocks.size === MAX_BLOCKS) blocks.clear()
    const block = blockAt(cell, false)
    blocks.set(key, block)
    return block
  }
}

module.exports = { reuseBlocks }
