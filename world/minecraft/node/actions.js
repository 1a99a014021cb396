// What a body can do. mineflayer's promises report what it hoped for, so each action ends only
// when the world shows its result. To fail, an action throws its reason.

const { setTimeout: sleep } = require('node:timers/promises')
const packages = require('./packages')
const { RADIANS, cellsAhead, isAir, isLiving, isPlayer, nearestFirst, obstacle } = require('./senses')

const { pathfinder, goals, Movements } = packages('mineflayer-pathfinder')
const { Vec3 } = packages('vec3')

const BLOCK_REACH = 4.5
const ATTACK_REACH = 3.5
const ANSWER_MS = 2000 // for the server to show a result
const EAT_MS = 1600
const STALLED_TICKS = 10 // of the body's own physics, which a busy machine slows with it
const LINE_GAP_MS = 1100 // servers kick for more than a line a second
const FACES = [[0, 1, 0], [1, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1], [0, -1, 0]]
  .map((face) => new Vec3(...face))
const HARMFUL = new Set([
  'chorus_fruit', 'poisonous_potato', 'pufferfish', 'rotten_flesh', 'spider_eye', 'suspicious_stew'
])

function fail (reason) {
  throw new Error(reason)
}

function equipBot (bot) {
  bot.loadPlugin(pathfinder)
  const movements = new Movements(bot)
  // Going somewhere must not change the world: that is for the agent to decide.
  Object.assign(movements, { canDig: false, allow1by1towers: false, scafoldingBlocks: [] })
  // Sprinting and leaping cost hunger, and much simulation to steer.
  Object.assign(movements, { allowSprinting: false, allowParkour: false })
  bot.pathfinder.setMovements(movements)
  // All the bodies share one thread, so none may think for long at a time.
  Object.assign(bot.pathfinder, { tickTimeout: 5, searchRadius: 64 })
  // Digging calls this to clear the block without the server's word.
  bot._updateBlockState = () => {}
  bot.hands = Promise.resolve()
  bot.ticks = 0
  bot.on('physicsTick', () => bot.ticks++)
}

function standStill (bot) {
  bot.pathfinder.setGoal(null)
  bot.clearControlStates()
  bot.stopDigging()
  if (bot.usingHeldItem) bot.deactivateItem()
}

/** Clicks in the inventory cannot be called back, so each series waits for the one before. */
function withHands (bot, task, clicks) {
  const done = bot.hands.then(() => task.over || clicks())
  bot.hands = done.catch(() => {})
  return task.after(done)
}

const hold = (bot, task, item) => withHands(bot, task, () => bot.equip(item, 'hand'))

function carried (bot, name, suits, what) {
  const items = bot.inventory.items().filter(suits)
  const item = name === null
    ? items.find((item) => !HARMFUL.has(item.name))
    : items.find((item) => item.name === name)
  return item ?? fail(`it carries no ${what}${name === null ? '' : ' of that name'}`)
}

function withinReach (bot, cell) {
  const eyes = bot.entity.position.offset(0, bot.entity.eyeHeight, 0)
  if (eyes.distanceTo(cell.offset(0.5, 0.5, 0.5)) > BLOCK_REACH) fail('out of reach')
  return bot.blockAt(cell) ?? fail('out of sight')
}

/** Work with the hands turns the head, and an agent steers by its heading. */
function keepHeading (bot, task) {
  const { yaw, pitch } = bot.entity
  task.onEnd(() => bot.look(yaw, pitch, true))
}

const ACTIONS = {
  Wait: (bot, { seconds }, task) => task.after(sleep(1000 * seconds)),

  async Walk (bot, { blocks, direction, sprint }, task) {
    const start = bot.entity.position.clone()
    let [furthest, moved] = [0, bot.ticks]
    bot.setControlState(direction, true)
    bot.setControlState('sprint', sprint)
    await task.until(() => {
      const covered = bot.entity.position.xzDistanceTo(start)
      if (covered > furthest + 0.05) [furthest, moved] = [covered, bot.ticks]
      if (bot.ticks - moved > STALLED_TICKS) fail('blocked')
      return covered >= blocks
    })
  },

  async Turn (bot, { degrees, pitch }, task) {
    const tilt = pitch === null ? bot.entity.pitch : pitch * RADIANS
    await bot.look(bot.entity.yaw - degrees * RADIANS, tilt, true)
    await task.after(bot.waitForTicks(1))
  },

  async Jump (bot, { forward }, task) {
    await task.until(() => bot.entity.onGround || bot.entity.isInWater, ANSWER_MS, 'not on the ground')
    const [{ y }, began] = [bot.entity.position, bot.ticks]
    bot.setControlState('forward', forward)
    bot.setControlState('jump', true)
    await task.until(() => bot.entity.position.y > y + 0.3 || (bot.ticks - began > STALLED_TICKS && fail('blocked')))
    bot.setControlState('jump', false)
    await task.until(() => bot.entity.onGround || bot.entity.isInWater)
  },

  async GoTo (bot, { at, within }, task) {
    const goal = new goals.GoalNear(...at, within)
    let lost = false
    const onPath = ({ status }) => { lost = status === 'noPath' || status === 'timeout' }
    bot.on('path_update', onPath)
    task.onEnd(() => bot.off('path_update', onPath))
    bot.pathfinder.setGoal(goal)
    await task.until(() => {
      // Slabs and paths put the feet a little below the cell that the body stands in.
      if (goal.isEnd(bot.entity.position.offset(0, 0.5, 0).floored())) return true
      // A search that fails still leads some of the way, and more of the world may load there.
      return lost && !bot.pathfinder.isMoving() && fail('no path')
    })
  },

  async Dig (bot, { at }, task) {
    const cell = at ? new Vec3(...at) : obstacle(bot) ?? fail('nothing to dig')
    const block = withinReach(bot, cell)
    if (isAir(block.name) || /^(water|lava)$/.test(block.name)) fail('nothing to dig')
    if (!block.diggable || !(block.hardness >= 0)) fail(`${block.name} cannot be dug`)
    const tool = bot.pathfinder.bestHarvestTool(block)
    if (tool && block.digTime(tool.type) < block.digTime(bot.heldItem?.type ?? null)) {
      await hold(bot, task, tool)
    }
    keepHeading(bot, task)
    task.onEnd(() => bot.removeAllListeners(`blockUpdate:${cell}`))
    await task.after(bot.lookAt(cell.offset(0.5, 0.5, 0.5), true))
    bot.dig(block, 'ignore').catch(() => {})
    const gone = () => (bot.blockAt(cell) ?? block).type !== block.type
    await task.until(gone, bot.digTime(block) + ANSWER_MS, 'the server kept the block')
  },

  async Place (bot, { item: name, at }, task) {
    const isBlock = (item) => Object.hasOwn(bot.registry.blocksByName, item.name)
    const item = carried(bot, name, isBlock, 'block')
    const cell = at ? new Vec3(...at) : cellsAhead(bot).find((cell) => !touches(bot.entity, cell))
    const before = withinReach(bot, cell)
    if (before.boundingBox !== 'empty') fail('the place is taken')
    if (Object.values(bot.entities).some((e) => isLiving(e) && touches(e, cell))) {
      fail('someone stands there')
    }
    const face = FACES.find((face) => bot.blockAt(cell.minus(face))?.boundingBox === 'block') ??
      fail('nothing to place it against')
    await hold(bot, task, item)
    keepHeading(bot, task)
    const options = { forceLook: true, swingArm: 'right' }
    await task.after(bot._genericPlace(bot.blockAt(cell.minus(face)), face, options))
    const placed = () => (bot.blockAt(cell) ?? before).type !== before.type
    await task.until(placed, ANSWER_MS, 'the server did not place it')
  },

  async Attack (bot, { entity }, task) {
    const target = entity === null
      ? nearestFirst(bot, ATTACK_REACH).find((e) => isLiving(e) && !isPlayer(e))
      : bot.entities[entity]
    if (!target || target === bot.entity || !isLiving(target)) fail('nothing to attack')
    if (target.position.distanceTo(bot.entity.position) > ATTACK_REACH) fail('out of reach')
    let hurt = false
    const onHurt = (victim) => { hurt ||= victim === target }
    bot.on('entityHurt', onHurt).on('entityDead', onHurt)
    task.onEnd(() => bot.off('entityHurt', onHurt).off('entityDead', onHurt))
    keepHeading(bot, task)
    await task.after(bot.lookAt(target.position.offset(0, (target.height ?? 1) / 2, 0), true))
    bot.attack(target)
    await task.until(() => hurt, ANSWER_MS, 'the blow did no harm')
  },

  async Eat (bot, { item: name }, task) {
    const isFood = (item) => Object.hasOwn(bot.registry.foodsByName, item.name)
    const item = carried(bot, name, isFood, 'food')
    if (bot.food >= 20) fail('not hungry')
    await hold(bot, task, item)
    const [count, food] = [bot.inventory.count(item.type), bot.food]
    bot.activateItem()
    const eaten = () => bot.inventory.count(item.type) < count || bot.food > food
    await task.until(eaten, EAT_MS + ANSWER_MS, 'the server did not let it eat')
  },

  async Craft (bot, { item: name, count }, task) {
    if (!Object.hasOwn(bot.registry.itemsByName, name)) fail('there is no such item')
    const { id } = bot.registry.itemsByName[name]
    const matching = bot.registry.blocksByName.crafting_table.id
    const table = bot.findBlock({ matching, maxDistance: 4 })
    const [recipe] = bot.recipesFor(id, null, count, table)
    if (!recipe) fail('it lacks the ingredients, or a crafting table within reach')
    const before = bot.inventory.count(id)
    for (let made = 0; made < count; made += recipe.result.count) {
      await withHands(bot, task, () => bot.craft(recipe, 1, recipe.requiresTable ? table : null))
    }
    await withHands(bot, task, () => bot._syncWindow(bot.inventory))
    await task.until(() => bot.inventory.count(id) >= before + count, ANSWER_MS, 'nothing was made')
  },

  // The lines were made safe before they came here. They go out as they are: `bot.chat` would
  // split them again, and run whatever piece began with a slash.
  async Say (bot, { lines }, task) {
    for (const line of lines) {
      await task.until(() => !(performance.now() < bot.silentUntil))
      let heard = false
      const onMessage = (message) => { heard ||= message.includes(line) }
      bot.on('messagestr', onMessage)
      bot._client.chat(line)
      // The gap counts from the echo, so that no delay on the way can bring two lines together.
      await task.until(() => heard, ANSWER_MS, 'the server did not pass it on').finally(() => {
        bot.off('messagestr', onMessage)
        bot.silentUntil = performance.now() + LINE_GAP_MS
      })
    }
  }
}

function touches ({ position, width = 0.6, height = 1.8 }, cell) {
  const reach = 0.5 + width / 2
  const { x, y, z } = position.minus(cell.offset(0.5, 0, 0.5))
  return Math.abs(x) < reach && Math.abs(z) < reach && y < 1 && y > -height
}

module.exports = { ACTIONS, equipBot, standStill }
