//! Triangles in the plane, and the triangle that holds a point.

use crate::Result;
use crate::error::require;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

/// A position in the plane.
pub type Point = [f64; 2];

/// How far outside a triangle, as a share of its height, a point still counts as inside.
const SLACK: f64 = 1e-4;

/// A triangulation in which every vertex is used and no triangle is flat.
pub struct Mesh {
    vertices: Vec<Point>,
    triangles: Vec<[usize; 3]>,
    /// The sides that belong to one triangle only.
    rim: Vec<[usize; 2]>,
    buckets: OnceLock<Buckets>,
}

/// A grid with lines at quantiles of the vertices, and the triangles that may reach each cell.
struct Buckets {
    lines: [Vec<f64>; 2],
    cells: Vec<Vec<u32>>,
}

impl Buckets {
    fn span(&self, axis: usize, low: f64, high: f64) -> RangeInclusive<usize> {
        let cell = |x: f64| self.lines[axis].partition_point(|&line| line <= x);
        cell(low)..=cell(high)
    }

    fn new(mesh: &Mesh) -> Self {
        let lines = [0, 1].map(|axis| {
            let mut sorted: Vec<f64> = mesh.vertices.iter().map(|v| v[axis]).collect();
            sorted.sort_unstable_by(f64::total_cmp);
            let mut lines: Vec<f64> =
                sorted.iter().copied().step_by(sorted.len().isqrt()).collect();
            lines.dedup();
            lines
        });
        let width = lines[1].len() + 1;
        let mut buckets = Self { cells: vec![Vec::new(); (lines[0].len() + 1) * width], lines };
        for (t, nodes) in mesh.triangles.iter().enumerate() {
            let [across, up] = [0, 1].map(|axis| {
                let [a, b, c] = nodes.map(|i| mesh.vertices[i][axis]);
                let (low, high) = (a.min(b).min(c), a.max(b).max(c));
                buckets.span(axis, low - SLACK * (high - low), high + SLACK * (high - low))
            });
            for i in across {
                up.clone().for_each(|j| buckets.cells[i * width + j].push(t as u32));
            }
        }
        buckets
    }

    fn near(&self, point: Point) -> &[u32] {
        let [i, j] = [0, 1].map(|axis| self.lines[axis].partition_point(|&x| x <= point[axis]));
        &self.cells[i * (self.lines[1].len() + 1) + j]
    }
}

impl Mesh {
    /// The most vertices in a mesh.
    pub const LARGEST: usize = 1_000_000;

    /// Checks a triangulation. The corners of a triangle may run either way round.
    pub fn new(vertices: Vec<Point>, triangles: Vec<[usize; 3]>) -> Result<Self> {
        let (n, most) = (vertices.len(), Self::LARGEST);
        require!(n <= most, "{n} vertices are more than the limit of {most}; use a coarser mesh");
        require!(!triangles.is_empty(), "there are no triangles");
        let mut mesh = Self { vertices, triangles, rim: Vec::new(), buckets: OnceLock::new() };
        let (mut used, mut edges) = (vec![false; n], Vec::new());
        for (t, nodes) in mesh.triangles.iter().enumerate() {
            require!(
                nodes.iter().all(|&i| i < n),
                "triangle {t} has corners {nodes:?}, but the vertices are numbered 0 to {}",
                n as i64 - 1
            );
            let (sides, doubled_area) = mesh.sides(nodes);
            let size: f64 = sides.as_flattened().iter().map(|x| x * x).sum();
            require!(doubled_area.abs() > 1e-12 * size, "triangle {t} has no area; remove it");
            nodes.iter().for_each(|&i| used[i] = true);
            let turn = if doubled_area > 0.0 { 1 } else { 2 };
            edges.extend((0..3).map(|k| (nodes[k] as u32, nodes[(k + turn) % 3] as u32, t as u32)));
        }
        let unused = used.iter().position(|used| !used).unwrap_or(n);
        require!(unused == n, "vertex {unused} is in no triangle; remove it (numbers start at 0)");
        edges.sort_unstable();
        for pair in edges.windows(2) {
            let ((a, b, s), (c, d, t)) = (pair[0], pair[1]);
            require!((a, b) != (c, d), "triangles {s} and {t} overlap; remove one");
        }
        let alone = |&&(a, b, _): &&_| edges.binary_search_by_key(&(b, a), |e| (e.0, e.1)).is_err();
        mesh.rim = edges.iter().filter(alone).map(|&(a, b, _)| [a as usize, b as usize]).collect();
        Ok(mesh)
    }

    /// The positions of the nodes.
    pub fn vertices(&self) -> &[Point] {
        &self.vertices
    }

    /// The corners of each triangle.
    pub fn triangles(&self) -> &[[usize; 3]] {
        &self.triangles
    }

    /// The length of the mesh's edge that each vertex stands for.
    pub(super) fn shores(&self) -> Vec<f64> {
        let mut shores = vec![0.0; self.vertices.len()];
        for &[a, b] in &self.rim {
            let [x, y] = minus(self.vertices[a], self.vertices[b]);
            [a, b].into_iter().for_each(|i| shores[i] += 0.5 * x.hypot(y));
        }
        shores
    }

    /// The side opposite each corner, and twice the signed area.
    pub(super) fn sides(&self, nodes: &[usize; 3]) -> ([Point; 3], f64) {
        let [a, b, c] = nodes.map(|i| self.vertices[i]);
        let sides = [minus(c, b), minus(a, c), minus(b, a)];
        (sides, cross(sides[0], sides[1]))
    }

    /// The triangle that holds a point, and the weight of each corner there.
    pub fn locate(&self, point: Point) -> Option<(usize, [f64; 3])> {
        let mut nearly = None;
        for &t in self.buckets.get_or_init(|| Buckets::new(self)).near(point) {
            let [a, b, c] = self.triangles[t as usize].map(|i| minus(self.vertices[i], point));
            let areas = [cross(b, c), cross(c, a), cross(a, b)];
            let scale = areas.iter().sum::<f64>().recip();
            let weights = areas.map(|area| area * scale);
            if weights.iter().all(|&w| w >= 0.0) {
                return Some((t as usize, weights));
            } else if weights.iter().all(|&w| w >= -SLACK) {
                nearly = Some((t as usize, weights));
            }
        }
        nearly
    }
}

pub(super) fn minus(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

pub(super) fn cross(a: Point, b: Point) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}
