# A simulated study: four skate in a sea loch, for a week. For files of your own, use `finpath init DIR --from FOLDER`.
#
#     finpath check config.yaml
#     finpath run config.yaml --cores 2
#
# truth.csv and truth_days.csv hold where the animals really were and what they did. A run never reads them.

# Paths are relative to this file. Each may be a glob or a list. Delete the lines that you have no file for.
inputs:
  detections: detections.csv   # animal, time, receiver
  receivers: receivers.csv     # receiver, start, end, and lon, lat or x, y (in the bathymetry's coordinates)
  servicing: servicing.csv     # receiver, start, end: time out of the water
  animals: animals.csv         # animal, and where known its tag, release_time, release position, sex and so on
  depths: depths.csv           # animal, time, depth in metres. skate-4 has no depth tag
  bathymetry: bathymetry.tif   # depth or elevation, in any coordinate system
  water: water.gpkg            # the shoreline, as polygons of water (or use `land`)
  zones: {path: zones.gpkg, name: name}       # polygons to measure residency in, and the attribute that names them
  habitat: {path: habitat.gpkg, name: name}   # polygons or a categorical raster

# Times here are marked as UTC. For files that name no zone, say which they use:
# timezone: Europe/London

grid:
  cell_size: 80                # metres. Smaller cells give sharper maps and take longer
time_step: 2min                # best set to the depth tags' interval

# These two describe the simulated receivers and animals, not yours. All else about them is fitted from the data.
detection:
  range: 500                   # metres beyond which a receiver hears nothing
movement:
  mobility: 320                # the furthest that an animal can move in one step, in metres

# Animals are compared by species, sex and group, where those vary. To choose among the columns of animals.csv:
# groups: [sex, length]

# By default each animal gets centres of activity and the fullest algorithm that its data allow. To choose:
# algorithms: [coa, dc, ac, acdc, acpf, dcpf, acdcpf]

paths: 20                      # possible paths to draw for each animal, which give residency its intervals

behaviour:
  k: 3                         # kinds of day to sort the depth records into, or `auto`
