"""The names of the plant's parts: groups, links, measurements, valves, disturbances, trips and targets."""

# Each group of measurements has an I/O module and a sensor link. All but the analysers have an actuator link too.
GROUPS = ("feeds", "reactor", "separator", "stripper", "recycle", "analyzers")
LINKS = tuple(f"sensor:{group}" for group in GROUPS) + tuple(f"actuator:{group}" for group in GROUPS[:5])
MODULES = tuple(f"source:{group}" for group in GROUPS)

# XMEAS 1 to 41. A "channel" is an index into this table.
MEASUREMENT_UNITS = {
    "feed_A_flow": "kscmh",
    "feed_D_flow": "kg/h",
    "feed_E_flow": "kg/h",
    "feed_AC_flow": "kscmh",
    "recycle_flow": "kscmh",
    "reactor_feed_flow": "kscmh",
    "reactor_pressure": "kPa gauge",
    "reactor_level": "%",
    "reactor_temperature": "°C",
    "purge_flow": "kscmh",
    "separator_temperature": "°C",
    "separator_level": "%",
    "separator_pressure": "kPa gauge",
    "separator_underflow": "m3/h",
    "stripper_level": "%",
    "stripper_pressure": "kPa gauge",
    "stripper_underflow": "m3/h",
    "stripper_temperature": "°C",
    "stripper_steam_flow": "kg/h",
    "compressor_work": "kW",
    "reactor_cooling_water_outlet_temperature_meas": "°C",
    "condenser_cooling_water_outlet_temperature": "°C",
    **{f"reactor_feed_{species}_concentration": "mol %" for species in "ABCDEF"},
    **{f"purge_{species}_concentration": "mol %" for species in "ABCDEFGH"},
    **{f"stripper_underflow_{species}_concentration": "mol %" for species in "DEFGH"},
}
MEASUREMENTS = tuple(MEASUREMENT_UNITS)
# The channels of each group.
GROUP_CHANNELS = (
    (0, 1, 2, 3),
    (5, 6, 7, 8, 20),
    (10, 11, 12, 13, 21),
    (14, 15, 16, 17, 18),
    (4, 9, 19),
    tuple(range(22, 41)),
)
CHANNEL_GROUP = tuple(
    next(group for group, channels in enumerate(GROUP_CHANNELS) if channel in channels)
    for channel in range(len(MEASUREMENTS))
)

# XMV 1 to 12, in percent, each with the group whose actuator link carries it.
VALVE_GROUPS = {
    "feed_D_valve": "feeds",
    "feed_E_valve": "feeds",
    "feed_A_valve": "feeds",
    "feed_AC_valve": "feeds",
    "compressor_recycle_valve": "recycle",
    "purge_valve": "recycle",
    "separator_underflow_valve": "separator",
    "stripper_underflow_valve": "stripper",
    "stripper_steam_valve": "stripper",
    "reactor_cooling_water_valve": "reactor",
    "condenser_cooling_water_valve": "separator",
    "agitator_speed": "reactor",
}
VALVES = tuple(VALVE_GROUPS)

DISTURBANCES = {
    "IDV1": "step in the A/C ratio of the A and C feed",
    "IDV2": "step in the share of B in the A and C feed",
    "IDV3": "step in the D feed's temperature",
    "IDV4": "step in the reactor cooling water's inlet temperature",
    "IDV5": "step in the condenser cooling water's inlet temperature",
    "IDV6": "loss of the A feed",
    "IDV7": "pressure loss in the A and C feed",
    "IDV8": "random composition of the A and C feed",
    "IDV9": "random temperature of the D feed",
    "IDV10": "random temperature of the A and C feed",
    "IDV11": "random inlet temperature of the reactor cooling water",
    "IDV12": "random inlet temperature of the condenser cooling water",
    "IDV13": "slow drift of the reaction kinetics",
    "IDV14": "sticking reactor cooling water valve",
    "IDV15": "sticking condenser cooling water valve",
    "IDV16": "random heat transfer in the stripper",
    "IDV17": "bursts of poor heat transfer in the reactor",
    "IDV18": "bursts of poor heat transfer in the condenser",
    "IDV19": "sticking recycle, underflow and steam valves",
    "IDV20": "bursts of restricted flow from reactor to separator",
    "IDV21": "random temperature of the A feed",
    "IDV22": "random temperature of the E feed",
    "IDV23": "random supply pressure of the A feed",
    "IDV24": "random supply pressure of the D feed",
    "IDV25": "random supply pressure of the E feed",
    "IDV26": "random supply pressure of the A and C feed",
    "IDV27": "random supply pressure of the reactor cooling water",
    "IDV28": "random supply pressure of the condenser cooling water",
}
# Downs and Vogel's base case, and their six modes at the steady states that Ricker found to cost least.
MODE_WORDS = {
    "base": "G and H 50:50 by mass at 22.9 m3/h, not optimised",
    "mode1": "G and H 50:50 by mass at 22.9 m3/h",
    "mode2": "G and H 10:90 by mass at 22.7 m3/h",
    "mode3": "G and H 90:10 by mass at 18.0 m3/h",
    "mode4": "G and H 50:50 by mass at the most that the plant can make, 36.0 m3/h",
    "mode5": "G and H 10:90 by mass at the most that the plant can make, 23.5 m3/h",
    "mode6": "G and H 90:10 by mass at the most that the plant can make, 20.2 m3/h",
}
OPERATING_MODES = tuple(MODE_WORDS)
# For each mode, what it makes: the product's mol % of G, and its m³/h. Trained rules read a mode as these two numbers,
# so that they can set one that they have not seen beside those that they have.
MODE_PRODUCTS = ((53.7, 22.9), (53.8, 22.9), (11.7, 22.7), (90.1, 18.0), (53.3, 36.0), (11.6, 23.5), (90.1, 20.2))
CONTROLLERS = ("published", "ricker")
TRIP_REASONS = (
    "none",
    "high reactor pressure",
    "high reactor level",
    "low reactor level",
    "high reactor temperature",
    "high separator level",
    "low separator level",
    "high stripper level",
    "low stripper level",
)

# Everything that an action can be aimed at, or an item of evidence can be about. The last is the incident's ticket.
TARGETS = (*LINKS, *MODULES, *MEASUREMENTS, "plant", "incident:1")
FIRST_ACTUATOR_LINK = len(GROUPS)
FIRST_MODULE = len(LINKS)
FIRST_MEASUREMENT = FIRST_MODULE + len(MODULES)
PLANT = TARGETS.index("plant")
TICKET = TARGETS.index("incident:1")
TARGET_KINDS = ("link", "source", "sensor", "plant", "incident")
TARGET_KIND = (0,) * len(LINKS) + (1,) * len(MODULES) + (2,) * len(MEASUREMENTS) + (3, 4)
# The group of each target, or -1 for the plant and the ticket.
TARGET_GROUP = (*range(6), *range(5), *range(6), *CHANNEL_GROUP, -1, -1)
