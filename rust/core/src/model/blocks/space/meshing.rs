//! Refined constrained Delaunay meshes around scattered points.
//!
//! The fine zone is seeded with a lattice of equilateral triangles, and the points if asked.
//! Refinement then mends the angles, and grades the triangles out through the buffer.

use super::Mesh;
use super::mesh::{Point, cross, minus};
use crate::error::require;
use crate::{Error, Result};
use spade::{AngleLimit, Point2, RefinementParameters, Triangulation};
use std::collections::HashMap;
use std::f64::consts::TAU;

type Cdt = spade::ConstrainedDelaunayTriangulation<Point2<f64>>;

/// The lengths that shape a mesh, in the units of the points.
#[derive(Clone, Copy, Debug)]
pub struct MeshOptions {
    /// The longest edge in the fine zone.
    pub max_edge: f64,
    /// If given, each point gets a vertex unless it is this close to one that has. Without it the
    /// lattice is left regular, which approximates a Matérn field better.
    pub cutoff: Option<f64>,
    /// The width of the coarse zone around the fine one. At zero, the mesh ends at the boundary.
    pub buffer: f64,
}

/// The lattice's spacing as a share of the longest edge.
const SPACING: f64 = 0.8;

impl Mesh {
    /// A mesh that is fine inside the `boundary` rings or, with none, over the points' convex hull.
    /// Neither the order of the points nor the unit of length changes it.
    pub fn around(points: &[Point], boundary: &[Vec<Point>], options: MeshOptions) -> Result<Self> {
        Self::along_shores(points, boundary, &[], options)
    }

    /// The same, with edges that also follow the rings `shores`, which must lie within the mesh.
    pub fn along_shores(
        points: &[Point],
        boundary: &[Vec<Point>],
        shores: &[Vec<Point>],
        options: MeshOptions,
    ) -> Result<Self> {
        let all = || points.iter().chain(boundary.iter().chain(shores).flatten());
        require!(all().flatten().all(|x| x.is_finite()), "the coordinates must be finite");
        let (origin, far) = corners(all());
        let size = f64::max(length(minus(far, origin)), options.max_edge);
        require!(size.is_finite() && options.max_edge > 0.0, "max_edge must be positive");
        // Rounding in the unit frame makes ties fall the same way in any unit of length.
        let snap = |x: f64| (x / size * 16_777_213.0).round() / 16_777_213.0;
        let unit = |points: &[Point]| -> Vec<Point> {
            points.iter().map(|&p| minus(p, origin).map(snap)).collect()
        };
        let mut points = unit(points);
        points.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
        let options = MeshOptions {
            max_edge: snap(options.max_edge).max(1e-7),
            cutoff: options.cutoff.map(|cutoff| snap(cutoff).max(1e-5)),
            buffer: snap(options.buffer),
        };
        let zone = match boundary {
            [] => vec![outline(&points, 1.5 * options.max_edge)],
            rings => rings.iter().map(|ring| unit(ring)).collect(),
        };
        let shores: Vec<_> = shores.iter().map(|ring| unit(ring)).collect();
        let (vertices, triangles) = triangulate(&points, &zone, &shores, options)?;
        let restored = |v: &Point| [origin[0] + size * v[0], origin[1] + size * v[1]];
        Self::new(vertices.iter().map(restored).collect(), triangles)
    }
}

fn triangulate(
    points: &[Point],
    zone: &[Vec<Point>],
    shores: &[Vec<Point>],
    MeshOptions { max_edge, cutoff, buffer }: MeshOptions,
) -> Result<(Vec<Point>, Vec<[usize; 3]>)> {
    let (spacing, most) = (SPACING * max_edge, Mesh::LARGEST);
    let too_many = format!("the mesh would have over {most} nodes; raise max_edge or cutoff");
    let area = |ring: &Vec<Point>| edges(ring).map(|(a, b)| cross(a, b)).sum::<f64>().abs() / 2.0;
    let largest = zone.iter().map(area).fold(0.0, f64::max);
    require!(largest > 0.0, "the boundary encloses no area");
    require!(largest / (0.87 * spacing * spacing) <= most as f64, "{too_many}");
    let traced = |step: f64| zone.iter().flat_map(move |ring| divided(ring, step));

    // Seeds keep their distance from a boundary that the mesh must follow.
    let mut seeds: Vec<Point> = if buffer > 0.0 { vec![] } else { traced(spacing / 8.0).collect() };
    seeds.extend(shores.iter().flatten());
    let unused = seeds.len();
    if let Some(cutoff) = cutoff {
        add_spaced(&mut seeds, points.iter().copied(), cutoff);
    }
    add_spaced(&mut seeds, lattice(zone, spacing).into_iter(), 0.55 * spacing);
    let (rings, outer_edge) = if buffer > 0.0 {
        add_spaced(&mut seeds, traced(spacing), 0.55 * spacing);
        let (width, edge) = (buffer.max(max_edge), max_edge.max(buffer / 3.0));
        (vec![divided(&outline(&[&seeds, points].concat(), width), edge)], edge)
    } else {
        (zone.iter().map(|ring| divided(ring, spacing)).collect(), max_edge)
    };
    require!(seeds.len() - unused <= most, "{too_many}");

    let failed = |cause| Error::Model(format!("the points cannot be triangulated: {cause:?}"));
    // A frame keeps the rings off the convex hull, where rounding would leave flat triangles.
    let frame = outline(&[rings.concat(), points.to_vec()].concat(), 1.0 + buffer);
    let seeds = seeds[unused..].iter().chain(&frame).map(|&p| p.into()).collect();
    let mut cdt = Cdt::bulk_load_cdt(seeds, Vec::new()).map_err(failed)?;
    for (a, b) in rings.iter().chain(shores).flat_map(|ring| edges(ring)) {
        let from = cdt.insert(a.into()).map_err(failed)?;
        let to = cdt.insert(b.into()).map_err(failed)?;
        require!(cdt.can_add_constraint(from, to), "the boundary crosses itself; untangle it");
        cdt.add_constraint(from, to);
    }
    let quality = RefinementParameters::new()
        .with_angle_limit(AngleLimit::from_deg(25.0))
        .with_max_allowed_area(0.5 * outer_edge * outer_edge)
        .with_min_required_area(1e-3 * cutoff.unwrap_or(max_edge).min(max_edge).powi(2))
        .with_max_additional_vertices(most)
        .exclude_outer_faces(true);
    loop {
        let result = cdt.refine(quality.clone());
        require!(result.refinement_complete && cdt.num_vertices() <= most, "{too_many}");
        let long = cdt.undirected_edges().filter(|edge| edge.length_2() > max_edge * max_edge);
        let middles = long.map(|edge| edge.center().into()).filter(|&p| inside(zone, p));
        let mut extra = Vec::new();
        add_spaced(&mut extra, middles, 0.5 * max_edge);
        let before = cdt.num_vertices();
        extra.into_iter().try_for_each(|p| cdt.insert(p.into()).map(drop)).map_err(failed)?;
        if cdt.num_vertices() == before {
            let mut outside = vec![false; cdt.num_all_faces()];
            // The land within a shore counts as a hole, and is left unrefined, but it is kept.
            for &face in &result.excluded_faces {
                let centre = cdt.face(face).center().into();
                outside[face.index()] = shores.is_empty() || !inside(&rings, centre);
            }
            let (mut vertices, mut number) = (Vec::new(), vec![None; before]);
            let mut numbered = |v: spade::handles::VertexHandle<'_, _, _, _, _>| {
                *number[v.index()].get_or_insert_with(|| {
                    vertices.push(Point::from(v.position()));
                    vertices.len() - 1
                })
            };
            let faces = cdt.inner_faces().filter(|face| !outside[face.index()]);
            let triangles = faces.map(|face| face.vertices().map(&mut numbered)).collect();
            return Ok((vertices, triangles));
        }
    }
}

fn length(v: Point) -> f64 {
    v[0].hypot(v[1])
}

/// The lowest and the highest corner of the bounding box.
fn corners<'a>(points: impl Iterator<Item = &'a Point>) -> (Point, Point) {
    points.fold(([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]), |(low, high), p| {
        ([low[0].min(p[0]), low[1].min(p[1])], [high[0].max(p[0]), high[1].max(p[1])])
    })
}

fn edges(ring: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    ring.iter().copied().zip(ring.iter().copied().cycle().skip(1))
}

/// A ring with its edges cut into equal pieces no longer than `step`.
fn divided(ring: &[Point], step: f64) -> Vec<Point> {
    let cut = |(a, b): (Point, Point)| {
        let (along, pieces) = (minus(b, a), (length(minus(b, a)) / step).ceil());
        (0..pieces as usize).map(move |k| [0, 1].map(|x| a[x] + along[x] * k as f64 / pieces))
    };
    edges(ring).flat_map(cut).collect()
}

/// A convex ring that clears every point by `margin`.
fn outline(points: &[Point], margin: f64) -> Vec<Point> {
    const SIDES: usize = 16;
    let lines: [(Point, f64); SIDES] = std::array::from_fn(|k| {
        let (sin, cos) = (TAU * k as f64 / SIDES as f64).sin_cos();
        let reach = points.iter().map(|p| cos * p[0] + sin * p[1]).fold(f64::MIN, f64::max);
        ([cos, sin], reach + margin)
    });
    let corner = |k: usize| {
        let ((u, a), (v, b)) = (lines[k], lines[(k + 1) % SIDES]);
        [a * v[1] - b * u[1], b * u[0] - a * v[0]].map(|x| x / cross(u, v))
    };
    (0..SIDES).map(corner).collect()
}

/// Where the rings cross the line at height `y`.
fn crossings(rings: &[Vec<Point>], y: f64) -> impl Iterator<Item = f64> {
    let crossing = rings.iter().flat_map(|ring| edges(ring));
    (crossing.filter(move |(a, b)| (a[1] > y) != (b[1] > y)))
        .map(move |(a, b)| a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]))
}

fn inside(rings: &[Vec<Point>], point: Point) -> bool {
    crossings(rings, point[1]).filter(|&x| x < point[0]).count() % 2 == 1
}

/// The nodes of a lattice of equilateral triangles that lie inside the rings.
fn lattice(rings: &[Vec<Point>], spacing: f64) -> Vec<Point> {
    let ((low, high), rise) = (corners(rings.iter().flatten()), spacing * 0.75_f64.sqrt());
    let mut nodes = Vec::new();
    for row in (low[1] / rise).ceil() as i64..=(high[1] / rise).floor() as i64 {
        let (y, shift) = (row as f64 * rise, 0.5 * (row & 1) as f64);
        let mut ends: Vec<f64> = crossings(rings, y).map(|x| x / spacing - shift).collect();
        ends.sort_unstable_by(f64::total_cmp);
        for span in ends.chunks_exact(2) {
            let columns = span[0].ceil() as i64..=span[1].floor() as i64;
            nodes.extend(columns.map(|column| [(column as f64 + shift) * spacing, y]));
        }
    }
    nodes
}

/// Adds each candidate that is at least `radius` from all the points held so far.
fn add_spaced(held: &mut Vec<Point>, candidates: impl Iterator<Item = Point>, radius: f64) {
    let cell = |p: Point| p.map(|x| (x / radius).floor() as i64);
    let mut cells: HashMap<[i64; 2], Vec<Point>> = HashMap::new();
    held.iter().for_each(|&p| cells.entry(cell(p)).or_default().push(p));
    for point in candidates {
        let [i, j] = cell(point);
        let around = [0, -1, 1].into_iter().flat_map(|a| [0, -1, 1].map(|b| [i + a, j + b]));
        let mut near = around.filter_map(|key| cells.get(&key)).flatten();
        if near.all(|&other| length(minus(point, other)) >= radius) {
            cells.entry([i, j]).or_default().push(point);
            held.push(point);
        }
    }
}
