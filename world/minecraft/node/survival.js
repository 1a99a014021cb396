// A plugin that gives a body on the embedded server something to learn: hunger, food that grows
// back, digging that fills the inventory, and crafting in the inventory's own grid.

const { BUSH, Meadow, stateOf } = require('./meadow')
const packages = require('./packages')

const { Vec3 } = packages('vec3')

const FULL = 20
const WELL_FED = 16 // it heals from here up
const HUNGER_SECONDS = 3 // for each point of food lost
const HEALTH_SECONDS = 2 // for each point of health lost to starving, or healed
const REGROW_SECONDS = 60 // on average
const REACH = 6
const YIELDS = { [BUSH]: 'sweet_berries', oak_leaves: 'apple', grass_block: 'dirt' }
const [RESULT, GRID, HOTBAR] = [0, [1, 2, 3, 4], 36]
const FINISHED_DIGGING = 2

exports.server = function (serv) {
  const { save } = this.settings
  const meadow = new Meadow(save)
  const natural = ({ x, y, z }) => stateOf(serv.registry, meadow.blockAt(x, y, z))

  serv.once('pluginsReady', () => {
    const setBlock = serv.setBlock
    serv.setBlock = (world, cell, state) => {
      if (state === natural(cell)) save.changes.delete(cell.toArray().join())
      else save.changes.set(cell.toArray().join(), state)
      return setBlock(world, cell, state)
    }
    serv.getSpawnPoint = async () => meadow.spawnPoint()
    serv.overworld.unloadColumn = () => {}
    serv.time = save.time
  })

  save.gather = () => {
    save.time = serv.time
    serv.players.forEach((player) => remember(player, save))
  }

  serv.on('tick', (_, count) => {
    if (count % 20) return
    for (const player of serv.players) metabolise(player, count / 20)
    for (const [place, state] of save.changes) {
      const cell = new Vec3(...place.split(',').map(Number))
      const picked = state === 0 && meadow.blockAt(cell.x, cell.y, cell.z) === BUSH
      if (picked && Math.random() < 1 / REGROW_SECONDS) serv.setBlock(serv.overworld, cell, natural(cell))
    }
    save.write()
  })
}

exports.player = function (player, serv) {
  const { save } = this.settings
  const { registry } = serv
  const Item = packages('prismarine-item')(registry)
  const client = player._client
  const kept = () => save.players.get(client.username)
  const stack = (name, count) => new Item(registry.itemsByName[name].id, count)

  player.give = (name, count = 1) => {
    const { inventory } = player
    const open = inventory.items().find((item) => item.name === name && item.count + count <= item.stackSize)
    const slot = open?.slot ?? inventory.firstEmptyInventorySlot()
    if (slot !== null) inventory.updateSlot(slot, stack(name, count + (open?.count ?? 0)))
  }

  function useUp (slot) {
    const item = player.inventory.slots[slot]
    if (item) player.inventory.updateSlot(slot, item.count > 1 ? stack(item.name, item.count - 1) : null)
  }

  // Once flying-squid's own plugins have set the player up, so that these take their place.
  player.on('asap', () => {
    player.findSpawnPoint = async () => {
      player.spawnPoint = kept() ? new Vec3(...kept().position) : await serv.getSpawnPoint()
    }
    client.removeAllListeners('block_dig').on('block_dig', dig)
    client.removeAllListeners('window_click').on('window_click', click)
  })

  player.on('connected', () => {
    const { health = FULL, food = FULL, items = [] } = kept() ?? {}
    Object.assign(player, { health, food, foodSaturation: 0, playing: true })
    for (const [slot, name, count] of items) player.inventory.updateSlot(slot, stack(name, count))
  })
  player.on('disconnected', () => remember(player, save))

  // A meal takes no time, so that a mind can see in one tick what eating does.
  client.on('use_item', () => {
    const slot = HOTBAR + player.heldItemSlot
    const meal = registry.foodsByName[player.inventory.slots[slot]?.name]
    if (!meal || player.food >= FULL || player.health <= 0) return
    player.updateFood(Math.min(player.food + meal.foodPoints, FULL))
    useUp(slot)
  })

  function dig ({ status, location: { x, y, z } }) {
    const cell = new Vec3(x, y, z)
    if (status !== FINISHED_DIGGING || cell.distanceTo(player.position) > REACH) return
    const block = serv.overworld.sync.getBlock(cell) // at once, so two rivals get one berry
    if (!block?.diggable || block.name === 'air') return
    serv.overworld.sync.setBlockStateId(cell, 0)
    const name = YIELDS[block.name] ?? block.name
    if (registry.itemsByName[name]) player.give(name)
    serv.setBlock(serv.overworld, cell, 0)
  }

  // The client plays each click on its own copy, so the server must confirm it and not echo it.
  function click (packet) {
    const { inventory } = player
    const echoes = inventory.listeners('updateSlot')
    inventory.removeAllListeners('updateSlot')
    const crafted = packet.slot === RESULT && inventory.slots[RESULT]
    try {
      inventory.acceptClick({ ...packet, item: inventory.slots[packet.slot] })
      if (crafted) GRID.forEach(useUp)
    } finally {
      echoes.forEach((echo) => inventory.on('updateSlot', echo))
    }
    client.write('transaction', { windowId: packet.windowId, action: packet.action, accepted: true })
    if (packet.slot !== RESULT && !GRID.includes(packet.slot)) return
    const made = product(registry, GRID.map((slot) => inventory.slots[slot]?.type ?? null))
    inventory.updateSlot(RESULT, made ? new Item(made.id, made.count) : null)
  }
}

function metabolise (player, second) {
  if (!player.playing || player.health <= 0) return
  if (player.position.y < -FULL) return player.updateHealth(0) // it climbed the wall
  if (second % HUNGER_SECONDS === 0 && player.food > 0) player.updateFood(player.food - 1)
  if (second % HEALTH_SECONDS) return
  if (player.food === 0) player.takeDamage({ damage: 1 })
  else if (player.food >= WELL_FED && player.health < FULL) player.updateHealth(player.health + 1)
}

function remember ({ playing, username, position, health, food, inventory }, save) {
  if (!playing) return
  const items = inventory.items().map(({ slot, name, count }) => [slot, name, count])
  save.players.set(username, { position: position.toArray(), health, food, items })
}

/** What the four items of the grid make, if anything. A shape stands in the upper left corner. */
function product (registry, grid) {
  const sorted = (items) => items.filter((id) => id !== null).sort().join()
  const fits = ({ inShape, ingredients }) => ingredients
    ? sorted(ingredients) === sorted(grid)
    : inShape.length <= 2 && inShape[0].length <= 2 &&
      grid.every((id, i) => id === (inShape[i >> 1]?.[i & 1] ?? null))
  return Object.values(registry.recipes).flat().find(fits)?.result
}
