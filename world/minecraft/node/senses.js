// What a living body perceives, in the form of `Senses` in senses.py.
// Angles are degrees clockwise: a heading from north, a bearing from the heading.

const { Vec3 } = require('./packages')('vec3')

const RADIANS = Math.PI / 180
const RADIUS = 8 // of the blocks that it sees, across
const HEIGHT = 4 // and above and below its feet
const GAZE = 5
const ENTITY_RANGE = 32
const MOST = 8 // of each list of entities
const MOST_BLOCKS = 16
const LETTERS = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ'
const LIVING = new Set(['player', 'mob', 'animal', 'hostile', 'passive', 'ambient', 'water_creature'])

const round = (value) => Number.isFinite(value) ? Math.round(value * 100) / 100 + 0 : 0
const turns = (degrees) => ((round(degrees) % 360) + 360) % 360
const isAir = (name) => name === 'air' || name === 'cave_air' || name === 'void_air'
const isPlayer = (entity) => entity.type === 'player'
const isLiving = (entity) => LIVING.has(entity.type)
const isHostile = (entity) => entity.type === 'hostile' || entity.kind === 'Hostile mobs'

function nameAt (bot, cell) {
  return bot.registry.blocksByStateId[bot.world.getBlockStateId(cell)]?.name ?? 'air'
}

/** The cells along a line, in order. */
function cellsAlong (from, yaw, pitch, length) {
  const flat = Math.cos(pitch)
  const step = new Vec3(-Math.sin(yaw) * flat, Math.sin(pitch), -Math.cos(yaw) * flat).scaled(0.1)
  const cells = []
  for (let i = 0, point = from.clone(); i <= length * 10; i++, point.add(step)) {
    const cell = point.floored()
    if (!cells.at(-1)?.equals(cell)) cells.push(cell)
  }
  return cells
}

/** The cells that its feet would cross in the next two blocks, starting with its own. */
function cellsAhead ({ entity }) {
  return cellsAlong(entity.position.offset(0, 0.5, 0), entity.yaw, 0, 2)
}

/** The first block that it would walk into, with its feet or its head. */
function obstacle (bot) {
  return cellsAhead(bot)
    .flatMap((cell) => [cell, cell.offset(0, 1, 0)])
    .find((cell) => !isAir(nameAt(bot, cell)))
}

function nearestFirst (bot, range) {
  const { position } = bot.entity
  return Object.values(bot.entities)
    .map((entity) => [entity.position.distanceTo(position), entity])
    .filter(([distance, entity]) => distance <= range && entity !== bot.entity && entity.name)
    .sort(([a], [b]) => a - b)
    .map(([, entity]) => entity)
}

class Eyes {
  #bot
  #survey = null

  constructor (bot) {
    this.#bot = bot
    const forget = () => { this.#survey = null }
    bot.on('chunkColumnLoad', forget).on('spawn', forget)
    bot.on('blockUpdate', (_, block) => {
      if (block && this.#survey?.centre.distanceTo(block.position) < 2 * RADIUS) forget()
    })
  }

  sense (kin) {
    const bot = this.#bot
    const { position, yaw, pitch, eyeHeight } = bot.entity
    const feet = position.offset(0, 0.5, 0).floored()
    if (!this.#survey?.centre.equals(feet)) this.#survey = survey(bot, feet)
    const eyes = position.offset(0, eyeHeight, 0)
    const inView = cellsAlong(eyes, yaw, pitch, GAZE).find((cell) => !isAir(nameAt(bot, cell)))
    const blocks = this.#survey.nearest.map((cell) => this.#block(cell))
    return {
      health: round(bot.health),
      food: round(bot.food),
      position: [position.x, position.y, position.z].map(round),
      heading: round(turns(-yaw / RADIANS)),
      pitch: round(pitch / RADIANS),
      inventory: inventory(bot),
      holding: bot.heldItem?.name ?? null,
      in_view: this.#block(inView),
      ahead: this.#block(obstacle(bot)),
      blocks: blocks.sort((a, b) => a.distance - b.distance).slice(0, MOST_BLOCKS),
      ground: this.#survey.ground,
      ...this.#entities(kin),
      light: light(bot, eyes),
      time: Math.floor(bot.time.timeOfDay ?? 0)
    }
  }

  #toward (point) {
    const { position, yaw } = this.#bot.entity
    const compass = Math.atan2(point.x - position.x, position.z - point.z)
    const bearing = turns((compass + yaw) / RADIANS + 180) - 180
    return { distance: round(point.distanceTo(position)), bearing: round(bearing) }
  }

  #block (cell) {
    if (!cell) return null
    const { name, boundingBox } = this.#bot.registry.blocksByName[nameAt(this.#bot, cell)]
    const toward = this.#toward(cell.offset(0.5, 0, 0.5))
    return { name, at: [cell.x, cell.y, cell.z], solid: boundingBox === 'block', ...toward }
  }

  #entities (kin) {
    const seen = { kin: [], strangers: [], hostiles: [], others: [] }
    for (const entity of nearestFirst(this.#bot, ENTITY_RANGE)) {
      const fellow = kin.get(entity.username)
      const list = fellow
        ? seen.kin
        : isPlayer(entity) ? seen.strangers : isHostile(entity) ? seen.hostiles : seen.others
      if (list.length === MOST) continue
      list.push({
        name: fellow?.name ?? entity.username?.toWellFormed() ?? entity.name,
        entity: entity.id,
        agent: fellow?.id,
        position: entity.position.toArray().map(round),
        ...this.#toward(entity.position)
      })
    }
    return seen
  }
}

/** One pass over the blocks around: the nearest of each kind, and the view from above. */
function survey (bot, centre) {
  const nearest = new Map()
  const legend = []
  const [rows, heights] = [[], []]
  const inChunk = new Vec3(0, 0, 0)
  for (let dz = -RADIUS; dz <= RADIUS; dz++) {
    let [row, levels] = ['', '']
    for (let dx = -RADIUS; dx <= RADIUS; dx++) {
      const [x, z] = [centre.x + dx, centre.z + dz]
      const chunk = bot.world.getColumn(x >> 4, z >> 4)
      let top = null
      for (let dy = HEIGHT; chunk && dy >= -HEIGHT; dy--) {
        const state = chunk.getBlockStateId(inChunk.set(x & 15, centre.y + dy, z & 15))
        const name = state && bot.registry.blocksByStateId[state]?.name
        if (!name || isAir(name)) continue
        top ??= { name, level: dy + HEIGHT }
        const square = dx * dx + dy * dy + dz * dz
        if (!(nearest.get(name)?.square <= square)) {
          nearest.set(name, { square, cell: centre.offset(dx, dy, dz) })
        }
      }
      if (top && !legend.includes(top.name) && legend.length < LETTERS.length) legend.push(top.name)
      const letter = LETTERS[legend.indexOf(top?.name)]
      row += letter ?? '.'
      levels += letter ? top.level : '.'
    }
    rows.push(row)
    heights.push(levels)
  }
  const corner = [centre.x - RADIUS, centre.y - HEIGHT, centre.z - RADIUS]
  const cells = [...nearest.values()].map(({ cell }) => cell)
  return { centre, nearest: cells, ground: { corner, legend, rows, heights } }
}

function inventory (bot) {
  const counts = new Map()
  for (const { name, count } of bot.inventory.items()) counts.set(name, (counts.get(name) ?? 0) + count)
  return [...counts].map(([name, count]) => ({
    name,
    count,
    nourishment: bot.registry.foodsByName[name]?.foodPoints ?? 0,
    placeable: Object.hasOwn(bot.registry.blocksByName, name)
  }))
}

/** From 0 to 15. The sky's share falls by 11 as the sun sets. */
function light (bot, eyes) {
  const block = bot.blockAt(eyes)
  const sun = Math.sin(2 * Math.PI * (bot.time.timeOfDay ?? 0) / 24000)
  const dusk = Math.min(Math.max(0.25 - 2 * sun, 0), 1)
  return Math.max(block?.light ?? 0, (block?.skyLight ?? 0) - Math.floor(11 * dusk), 0)
}

module.exports = { Eyes, RADIANS, cellsAhead, isAir, isLiving, isPlayer, nearestFirst, obstacle }
